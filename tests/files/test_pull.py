import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from memtrial.curation.cases import ticket_api
from memtrial.files import limits
from memtrial.files.tables import read_table

SECRET = "client-secret-1"
TICKETS = [{"id": n, "subject": f"=Ticket {n}", "requester": {"tier": "gold"}} for n in range(5)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        basic = self.headers["Authorization"] == "Basic " + base64.b64encode(f"desk:{SECRET}".encode()).decode()
        known = form.get("client_secret") == SECRET if self.server.form_only else basic
        if not known or form["grant_type"] != "client_credentials":
            return self.reply({"error": "invalid_client", "got": form}, 401)
        self.server.grants += 1
        return self.reply({"access_token": f"access-token-{self.server.grants}"})

    def do_GET(self):
        server = self.server
        server.gets += 1
        if self.headers["Authorization"] != f"Bearer access-token-{server.grants}":
            return self.reply({}, 401)
        if fault := server.faults.pop(server.gets, None):
            return self.reply({"error": self.headers["Authorization"]}, *fault)
        page = server.page({name: int(value) for name, value in parse_qsl(urlsplit(self.path).query)})
        return self.reply(page[0], 200, page[1]) if isinstance(page, tuple) else self.reply(page)

    def reply(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


def paged(parameter, envelope):
    """Two tickets a page, with `envelope` told where the next page starts."""

    def page(query):
        start = query.get(parameter, 0)
        return envelope(TICKETS[start : start + 2], start + 2 if start + 2 < len(TICKETS) else None)

    return page


STYLES = {
    "next address": ("", paged("at", lambda rows, n: {"tickets": rows, "next_page": n and f"/tickets?at={n}"})),
    "link header": ("", paged("at", lambda rows, n: (rows, {"Link": f'<?at={n}>; rel="next"'} if n else {}))),
    "usual cursor": ("", paged("cursor", lambda rows, n: {"data": rows, "meta": {"next_cursor": n}})),
    "named cursor": (
        "--items a.b --next a.c --cursor-param after",
        paged("after", lambda rows, n: {"a": {"b": rows, "c": n}}),
    ),
    "offsets": ("--offset-param skip", paged("skip", lambda rows, n: {"total": 5, "results": rows})),
    "pages": ("--page-param page", lambda query: TICKETS[(query.get("page", 1) - 1) * 2 :][:3]),
}


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("DESK_SECRET", SECRET)
    monkeypatch.setattr(ticket_api, "_FIRST_WAIT", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(grants=0, gets=0, faults={}, form_only=False, page=STYLES["next address"][1])
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def pull(api, memtrial):
    url = f"http://127.0.0.1:{api.server_port}"
    oauth = f"--token-url {url}/token --client-id desk --client-secret env:DESK_SECRET"
    return lambda options="": memtrial(f"cases pull {url}/tickets {oauth} {options}")


def pulled(name="out.csv"):
    return [row.cells for row in read_table(Path(name)).rows]


@pytest.mark.parametrize("style", STYLES)
def test_every_page_is_pulled(api, pull, style):
    options, api.page = STYLES[style]
    assert pull(f"--out out.csv {options}") == (0, "Wrote 5 tickets to out.csv.\n")
    assert pulled() == [{"id": str(n), "subject": f"=Ticket {n}", "requester.tier": "gold"} for n in range(5)]


def test_a_link_header_may_hold_a_semicolon(api, pull):
    api.page = lambda query: TICKETS[2:] if query else (TICKETS[:2], {"Link": '<?a;b=2>; rel="next"'})
    assert pull("--out out.csv") == (0, "Wrote 5 tickets to out.csv.\n")


def test_an_earlier_pull_is_never_overwritten(api, pull):
    assert pull()[0] == pull()[0] == 0
    first, _ = Path("datasets").iterdir()
    gets = api.gets
    code, said = pull(f"--out {first}")
    assert (code, api.gets) == (2, gets)
    assert "already exists" in said


def test_columns_and_a_limit(api, pull):
    pull("--out out.jsonl --column tier=requester.tier --limit 2")
    assert (pulled("out.jsonl"), api.gets) == ([{"id": "0", "tier": "gold"}, {"id": "1", "tier": "gold"}], 1)


def test_throttling_an_outage_and_an_expired_token_are_survived(api, pull):
    api.form_only = True
    api.faults = {1: (429, {"Retry-After": "0"}), 3: (503,), 5: (401,)}
    assert pull("--out out.csv")[0] == 0
    assert (len(pulled()), api.grants) == (5, 2)


def test_a_pull_that_fails_writes_nothing_and_shows_no_secret(api, pull, monkeypatch):
    api.faults = dict.fromkeys(range(2, 9), (500,))
    code, said = pull("--out out.csv")
    assert (code, "HTTP 500" in said, "access-token" in said) == (3, True, False)
    monkeypatch.setenv("DESK_SECRET", "a-wrong-secret")
    code, said = pull("--out out.csv")
    assert (code, "invalid_client" in said, "a-wrong-secret" in said) == (2, True, False)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ({"tickets": TICKETS, "next": "/tickets"}, "keeps giving the same page"),
        ({"tickets": TICKETS, "total": 9}, "more than the 5 tickets of its first page"),
        ({"tickets": TICKETS, "next": "abc"}, "--cursor-param"),
        ({"a": [], "b": []}, "--items"),
        ([{"number": 1}], "--id"),
        ([], "has no tickets"),
    ],
)
def test_what_cannot_be_pulled_whole_is_refused(api, pull, page, cause):
    api.page = lambda query: page
    code, said = pull()
    assert (code, cause in said) == (2, True), said


def test_the_token_goes_to_no_other_server(api, pull):
    elsewhere = f"http://localhost:{api.server_port}/tickets?at=2"  # this same server, under another name
    api.page = lambda query: {"tickets": TICKETS, "next": elsewhere}
    assert "another server" in pull()[1]
    api.faults = {2: (302, {"Location": elsewhere})}
    assert "redirects" in pull()[1]
    assert api.gets == 2


def test_a_secret_on_the_command_line_and_a_huge_page_are_refused(api, pull, memtrial, monkeypatch):
    literal = f"cases pull http://127.0.0.1:{api.server_port} --token-url http://127.0.0.1:{api.server_port}/token"
    assert "must be written as env:NAME" in memtrial(f"{literal} --client-id desk --client-secret {SECRET}")[1]
    assert "must be written as env:NAME" in pull("--header X-Api-Key:abc")[1]
    monkeypatch.setattr(limits, "PAGE_BYTES", limits.MB)
    api.page = lambda query: [{"id": 1, "body": "x" * limits.MB}]
    assert "limit of 1 MB" in pull()[1]


def test_a_reply_in_another_code_page_gets_a_warning_that_quotes_no_token(api, pull, monkeypatch, caplog):
    def reply(self, body, status=200, headers=None):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"by": "José", **body}, ensure_ascii=False).encode("cp1252"))

    monkeypatch.setattr(Handler, "reply", reply)
    code, output = pull("--out out.csv")
    assert code == 0 and "access-token" not in output + caplog.text
    assert output.count("/tickets is not Unicode, so it was read as Windows-1252") == 1
