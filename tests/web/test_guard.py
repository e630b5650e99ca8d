"""Who may reach the app, and how much they may send."""

import http.client
import time

import pytest

from memtrial.reviewers import SESSION_SECONDS
from memtrial.web.access import Access
from memtrial.web.guard import LARGEST_BODY
from memtrial.web.site import open_site
from memtrial_memory import InputError
from web.served import TOKEN, serving

BELIEF = {"key": "k", "text": "A text."}


@pytest.fixture
def locked(url, tmp_path):
    with serving(url, tmp_path, token=TOKEN, names=["https://Memory.example.test/"]) as served:
        yield served


@pytest.mark.parametrize(
    ("address", "names"), [("0.0.0.0", []), ("::", []), ("10.1.2.3", []), ("127.0.0.1", ["memory.example.test"])]
)
def test_anything_but_loopback_needs_a_token(address, names, url, tmp_path):
    with (
        pytest.raises(InputError, match="MEMTRIAL_TOKEN"),
        open_site(Access.of(address, names), None, 1, tmp_path, url),
    ):
        pass
    with pytest.raises(InputError, match="at least 16"):
        Access.of(address, names, "short")
    assert TOKEN not in repr(Access.of(address, names, TOKEN))


@pytest.mark.parametrize("name", ["*", "", "a/b", "host:port", "me@host"])
def test_a_name_that_is_no_host_is_refused(name):
    with pytest.raises(InputError, match="is not a host"):
        Access.of("127.0.0.1", [name], TOKEN)


def test_it_answers_only_to_its_own_names(local):
    def status(host, path="api/v1/beliefs"):
        return local.client.get(path, headers={"Host": host}).status_code

    assert [status(host) for host in ("localhost:1", "LOCALHOST", "[::1]:8420", "127.0.0.1")] == [200] * 4
    others = ("other.test", "localhost.other.test", "other.test@localhost", "localhost:x", "[", "")
    assert {status(host) for host in others} == {421}
    assert (status("other.test", ""), status("10.0.0.7:8420", "healthz")) == (421, 200)


def test_another_site_changes_nothing(local):
    own = local.address.rstrip("/")
    for headers in (
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": f"{own}.other.test"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": own},
    ):
        assert local.client.post("api/v1/beliefs", json=BELIEF, headers=headers).status_code == 403
    as_a_form = local.client.post("api/v1/beliefs", content='{"key": "k", "text": "t"}')
    preflight = local.client.options("api/v1/beliefs", headers={"Origin": "https://other.test"})
    assert (as_a_form.status_code, preflight.status_code, local.memory.beliefs()) == (415, 403, [])

    from_itself = {"Origin": own, "Sec-Fetch-Site": "same-origin"}
    assert local.client.post("api/v1/beliefs", json=BELIEF, headers=from_itself).status_code == 200
    assert "frame-ancestors 'none'" in local.client.get("").headers["Content-Security-Policy"]


def test_a_large_request_is_refused_unread(local):
    connection = http.client.HTTPConnection("127.0.0.1", local.client.base_url.port, timeout=30)
    connection.request(
        "POST", "/api/v1/beliefs", headers={"Content-Type": "application/json", "Content-Length": 10**10}
    )
    assert connection.getresponse().status == 413
    connection.close()

    of_no_stated_size = (b" " * 1000 for _ in range(LARGEST_BODY // 1000 + 1))
    sent = local.client.post("api/v1/beliefs", content=of_no_stated_size, headers={"Content-Type": "application/json"})
    assert (sent.status_code, "1,000,000 bytes" in sent.json()["error"]) == (413, True)


def test_with_a_token_every_route_but_three_needs_it(locked):
    described = locked.client.get("api/openapi.json", headers={"Authorization": f"Bearer {TOKEN}"}).json()
    for path, methods in described["paths"].items():
        for method in methods if path != "/api/v1/session" else ():
            assert locked.client.request(method, path, json={}).status_code == 401, path
    for page in ("", "impact", "trials/abcdef", "memory", "chat", "actions", "status", "api", "login/../memory"):
        assert locked.client.get(page).headers["Location"].startswith("/login?next=")
    for wrong in ("Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9"):
        assert locked.client.get("api/v1/status", headers={"Authorization": wrong}).status_code == 401
    assert [locked.client.get(path).status_code for path in ("login", "healthz")] == [200, 200]


def test_a_session_stands_in_for_the_token_until_it_ends(locked, monkeypatch):
    locked.post("session", 401, token="wrong")
    proxied = {"Host": "memory.example.test", "Origin": "https://memory.example.test"}
    cookie = locked.client.post("api/v1/session", json={"token": TOKEN}, headers=proxied).headers["Set-Cookie"]
    assert TOKEN not in cookie
    assert all(mark in cookie for mark in ("HttpOnly", "Secure", "SameSite=lax"))

    locked.client.cookies.clear()
    locked.post("session", token=TOKEN)
    (session,) = locked.client.cookies.values()
    locked.post("beliefs", **BELIEF)
    locked.post("session/end")
    locked.get("beliefs", 401)

    access, store = locked.site.access, locked.memory.namespace.id
    assert access.is_session(session, store) and not access.is_session(session, "another store")
    assert not any(access.is_session(each, store) for each in ("", ".", "9" + session, session[:-1]))
    assert not Access.of("127.0.0.1", token=TOKEN + "2").is_session(session, store)
    assert not Access().is_session(Access().new_session(store), store)
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not access.is_session(session, store)


@pytest.mark.parametrize("wanted", ["//other.test", "/\\other.test", "https://other.test", "javascript:1", "/\t/x"])
def test_signing_in_leads_nowhere_else(locked, wanted):
    assert 'data-then="/"' in locked.client.get("login", params={"next": wanted}).text
