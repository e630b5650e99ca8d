from dataclasses import dataclass
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.exceptions import HTTPException

from memtrial.status import Check, phoenix_check, store_checks
from memtrial.web.access import SESSION_COOKIE, SESSION_SECONDS
from memtrial.web.api.schemas import Body
from memtrial.web.site import SiteDep
from memtrial_memory import StoreError

router = APIRouter(tags=["Server"])

_VERSION = version("memtrial")


@dataclass(frozen=True)
class Status:
    version: str
    checks: list[Check]


@dataclass(frozen=True)
class Session:
    signed_in: bool


class Credentials(Body):
    token: str = Field(max_length=1000)


@router.get("/status")
def get_status(site: SiteDep) -> Status:
    """The database, the embedder and Phoenix are tried now. Of the model, it gives the last try."""
    try:
        site.ping()
        store, spent = store_checks(site.reader, site.reader.health()), site.chat.spent_today()
    except StoreError as error:
        untried = Check("Embedder", "note", "not tried, since the database says which one to use.")
        store, spent = [Check("Database", "failed", str(error)), untried], None
    return Status(_VERSION, [*store, site.judge.check(spent), phoenix_check(site.suite)])


@router.post("/status/model")
def try_model(site: SiteDep, body: Body) -> Check:
    """Make one small call to the model, under the daily cap."""
    site.judge.try_model()
    return site.judge.check(site.chat.spent_today())


@router.post("/session")
def sign_in(site: SiteDep, body: Credentials, request: Request, response: Response) -> Session:
    """For a browser: exchange the token for a cookie that lasts 12 hours."""
    if site.access.token and not site.access.is_token(body.token.strip()):
        raise HTTPException(401, "That is not this server's token.")
    over_tls = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, site.access.new_session(), SESSION_SECONDS, secure=over_tls, httponly=True)
    return Session(True)


@router.post("/session/end")
def sign_out(body: Body, response: Response) -> Session:
    """Have the browser drop its cookie."""
    response.delete_cookie(SESSION_COOKIE)
    return Session(False)
