"""The users who have records, for the picker."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from memtrial.web.routes.schemas import Limit, Offset
from memtrial.web.site import SiteDep, refuse_user
from memtrial_memory.internal import Window, list_users

api = APIRouter(tags=["Memory"], dependencies=[Depends(refuse_user)])


@dataclass(frozen=True)
class UserPage:
    total: int
    users: list[str]


@api.get("/users")
def find_users(
    site: SiteDep,
    containing: Annotated[str, Query(description="Words that the id must hold.")] = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> UserPage:
    """The ids that `user_id` can take, shortest first."""
    found = site.reader.engine.read(lambda reader: list_users(reader, containing, Window(limit, offset)))
    return UserPage(found.total, list(found))
