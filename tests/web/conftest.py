import pytest

from web.served import serving


@pytest.fixture
def app(db_url, tmp_path):
    """On each kind of database. Whatever a test did, the log must still match the tables."""
    with serving(db_url, tmp_path) as served:
        yield served
        served.memory.verify()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def local(url, tmp_path):
    """On SQLite alone, for what no database can affect."""
    with serving(url, tmp_path) as served:
        yield served


@pytest.fixture
def page(browser):
    """An error in a script, a breach of the page's policy or a request to anywhere else fails the test."""
    problems = []
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "status of 4" in said.text or problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
        yield page
    assert not problems
