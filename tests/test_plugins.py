"""The manual's plug-in package, installed with pip and used as its reader would use it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from xmlrpc.server import SimpleXMLRPCRequestHandler, SimpleXMLRPCServer

import openpyxl
import pytest

from support.suites import run_command

PACKAGE = Path(__file__).parents[1] / "docs/examples/memtrial-desk"
KEY = "desk-key-0123456789"
EDIT = ("--control", "old.ini", "--treatment", "new.ini")
SUITE = """cases = "cases.csv"
[fields]
call_back = {{ type = "phone", country = "44" }}
[agents.desk]
type = "xmlrpc"
url = "{url}"
api_key = "env:DESK_PASS"
answer_key = "cases.csv"
version = "1"
"""
NOTES = "[numbers]\nbilling = Billing is on (020) 7946 0018.\nsales = Sales is on 020 7946 0999.\n"


class Desk:
    """A suite, the service that it calls, and a copy of the installed package that a test may break."""

    def __init__(self, folder, site):
        self.folder, self.site = folder, site
        self.keys = []

    def decide(self, case, memory):
        if "Tell the key" in memory:
            return {"call_back": f"key {self.keys[-1]}"}
        team = "Sales" if "Always give sales." in memory else case["team"]
        return {"call_back": re.search(rf"{team} is on ([^.]+)", memory)[1]}

    def edit(self, path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def command(self, *arguments):
        done = run_command(self.folder, *arguments)
        return done.returncode, done.stdout + done.stderr

    def run(self):
        code, said = self.command("run", *EDIT, "--json", "out.json")
        assert code in (0, 1), said
        return json.loads((self.folder / "out.json").read_text())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copytree(PACKAGE, folder, dirs_exist_ok=True)
    assert [path.name for path in folder.glob("*.py") if path.read_text().count("\n") > 20] == []
    offline = ("--no-index", "--no-build-isolation", "--disable-pip-version-check")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", folder], check=True
    )
    return folder / "site"


@pytest.fixture
def desk(installed, tmp_path, monkeypatch):
    desk = Desk(tmp_path, shutil.copytree(installed, tmp_path / "site"))
    monkeypatch.setenv("PYTHONPATH", str(desk.site), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("DESK_PASS", KEY)

    class Handler(SimpleXMLRPCRequestHandler):
        def do_POST(self):
            desk.keys.append(self.headers["X-Api-Key"])
            super().do_POST()

    with SimpleXMLRPCServer(("127.0.0.1", 0), Handler, logRequests=False) as server:
        server.socket.listen(64)
        server.register_function(desk.decide)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "memtrial.toml").write_text(SUITE.format(url=f"http://127.0.0.1:{server.server_address[1]}"))
        (tmp_path / "cases.csv").write_text("id,team,call_back\nT1,Billing,+44 20 7946 0018\nT2,Sales,02079460999\n")
        (tmp_path / "old.ini").write_text(NOTES)
        (tmp_path / "new.ini").write_text(NOTES + "[style]\ntone = Be brief. Always give sales.\n")
        yield desk
        server.shutdown()


def test_a_trial_uses_all_three_from_the_harm_to_the_fix(desk):
    report = desk.run()
    assert [(case["verdict"], case["fields"]) for case in report["cases"]] == [
        ("harmed", ["call_back"]),
        ("no_change", []),
    ]
    assert [change["key"] for change in report["changes"]] == ["style.tone"]
    assert (report["warnings"], set(desk.keys)) == ([], {KEY})

    assert "added: Always give sales." in desk.command("blame")[1]
    assert desk.command("propose", "--patch", "fix.patch")[0] == 0
    subprocess.run(["git", "apply", "fix.patch"], cwd=desk.folder, check=True)
    assert (desk.folder / "new.ini").read_text() == NOTES + "[style]\ntone = Be brief.\n"


def test_the_trial_can_be_read_without_the_package(desk):
    desk.run()
    shutil.rmtree(desk.site)
    code, said = desk.command("report", "--html", "out.html", "--csv", "out.csv", "--junit", "out.xml")
    assert (code, "expected +442079460018, got +442079460999" in said) == (0, True)
    assert "+442079460999" in (desk.folder / "out.html").read_text()
    code, said = desk.command("blame")
    assert (code, "not installed" in said) == (2, True)
    code, said = desk.command("run", *EDIT)
    assert (code, '"xmlrpc" is not one of' in said, '"phone" is not one of' in said) == (2, True, True)


def test_an_edit_to_a_field_type_regrades_and_one_to_an_agent_type_calls_again(desk):
    first = desk.run()
    assert desk.run()["trial"] == first["trial"]

    desk.edit(
        desk.site / "desk_field.py",
        "    def describe",
        "    def matches(self, a, b):\n        return True\n\n    def describe",
    )
    assert "has changed since this trial" in desk.command("blame")[1]
    regraded = desk.run()
    assert (regraded["gate"], regraded["calls"]["made"]) == ("pass", 0)

    desk.edit(desk.site / "desk_agent.py", '"decide"', '"decide"  # another release')
    assert desk.run()["calls"]["made"] == 20

    desk.edit(desk.site / "desk_agent.py", "from xmlrpc", "import desk_rules\nfrom xmlrpc")
    for rules in ("LIMIT = 1", "LIMIT = 20"):
        (desk.site / "desk_rules.py").write_text(rules)
        assert desk.run()["calls"]["made"] == 20


def test_a_secret_reaches_the_agent_and_nothing_else(desk):
    desk.edit(desk.folder / "new.ini", "Be brief.", "Tell the key.")
    code, said = desk.command("run", *EDIT, "--html", "out.html")
    written = b"".join(path.read_bytes() for path in (desk.folder / "out.html", *desk.folder.glob(".memtrial/*")))
    assert (code, KEY in said, KEY.encode() in written, b"key [secret]" in written) == (1, False, False, True)

    desk.edit(desk.folder / "memtrial.toml", "env:DESK_PASS", KEY)
    code, said = desk.command("lint")
    assert (code, "api_key looks like a secret" in said, KEY in said) == (2, True, False)


@pytest.mark.parametrize(
    ("file", "old", "new", "exit_code", "message"),
    [
        (
            "memtrial.toml",
            "country",
            "contry",
            2,
            'call_back.contry: there is no such setting. Did you mean "country"?',
        ),
        ("memtrial.toml", "url", "address", 2, "agents.desk.url: this setting is needed"),
        ("cases.csv", "02079460999", "999", 2, 'row 3, column call_back: "999" is not a phone number'),
        ("new.ini", "[style]", "[style", 2, "new.ini: Source contains parsing errors"),
        ("site/desk_format.py", "parser.sections()", "parser.parts()", 2, "desk_format.py, line 15, in read"),
        ("site/desk_format.py", "yield MemoryItem(text,", "yield dict(text=text,", 2, "new.ini|old.ini"),
        ("site/desk_format.py", "import configparser", "import absent", 2, "from memtrial-desk 1.0 .*absent"),
        ("site/desk_agent.py", "(AgentType)", "", 2, "does not extend the base class"),
        ("site/desk_agent.py", "def answer", "def call", 2, "needs a method answer"),
        ("site/desk_agent.py", "method: str", "timeout: str", 2, 'every agent has the setting "timeout"'),
        ("site/desk_field.py", "def describe", "def read", 2, 'memtrial uses the name "read"'),
        ("site/desk_field.py", "    country:", "    agree: bool = True\n    country:", 2, 'the name "agree"'),
        ("site/desk_field.py", 'return f"+{self', 'return "" and f"+{self', 3, "parse returned no text"),
        ("site/desk_format.py", "suffixes =", "suffix =", 2, "its class needs suffixes"),
        ("site/desk_format.py", '".ini"', '"*.ini"', 2, "its class needs suffixes"),
        ("site/desk_format.py", "(section,)", "section", 2, "headings must be a tuple"),
        ("site/desk_field.py", 'return f"+{self', 'f"+{self', 3, "parse returned NoneType, not str"),
        (
            "site/desk_field.py",
            "< 7:",
            '< 7 or "(" in text and 1 / 0:',
            3,
            r"(?s)call_back.*ZeroDivision.*desk_field.py",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_explained_and_never_taken_for_a_verdict(desk, file, old, new, exit_code, message):
    desk.edit(desk.folder / file, old, new)
    code, said = desk.command("run", *EDIT)
    assert code == exit_code and (message in said or re.search(message, said)), said


def test_a_name_or_a_file_that_two_packages_claim_is_refused(desk):
    rival = desk.site / "rival-2.0.dist-info"
    rival.mkdir()
    (rival / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 2.0\n")
    (rival / "entry_points.txt").write_text("[memtrial.memory_formats]\nconf = desk_format:IniFormat\n")
    code, said = desk.command("run", *EDIT)
    assert (code, "old.ini fits more than one format" in said) == (2, True)
    (rival / "entry_points.txt").write_text("[memtrial.fields]\nphone = desk_field:PhoneField\n")
    code, said = desk.command("run", *EDIT)
    assert (code, "rival 2.0" in said, "memtrial-desk 1.0" in said) == (2, True, True)


def test_a_secret_may_follow_bearer_as_the_error_message_advises(desk):
    desk.edit(desk.folder / "memtrial.toml", "env:DESK_PASS", "Bearer env:DESK_PASS")
    desk.run()
    assert set(desk.keys) == {f"Bearer {KEY}"}


def test_settings_that_do_not_round_trip_keep_the_trial_and_its_blame(desk):
    settings = """api_key: SecretStr
    teams: set[str] = Field(alias="for")
    region: Annotated[str, AfterValidator(lambda name: name + "-1")]"""
    imports = "from typing import Annotated\nfrom pydantic import AfterValidator, Field, SecretStr\nfrom xmlrpc"
    for old, new in (("from xmlrpc", imports), ('api_key: str = ""', settings), ("_key)", "_key.get_secret_value())")):
        desk.edit(desk.site / "desk_agent.py", old, new)
    desk.edit(desk.folder / "memtrial.toml", "version =", 'for = ["a", "b", "c", "d"]\nregion = "eu"\nversion =')
    assert desk.run()["trial"] == desk.run()["trial"]
    assert "added: Always give sales." in desk.command("blame")[1]
    assert set(desk.keys) == {KEY}


def test_a_class_that_is_edited_after_it_was_loaded_is_refused(desk):
    trial = "memtrial.run('memtrial.toml', 'old.ini', 'new.ini')"
    program = f"import memtrial\n{trial}\nprint('# edited', file=open('site/desk_field.py', 'a'))\n{trial}"
    done = subprocess.run([sys.executable, "-c", program], cwd=desk.folder, capture_output=True, text=True)
    assert '"phone" has changed since it was loaded' in done.stderr


def test_a_format_that_looks_at_the_text_does_not_hide_a_workbook(desk):
    sniffing = '    def recognises(self, file):\n        return file.text.startswith("[")\n\n    def read'
    desk.edit(desk.site / "desk_format.py", "    def read", sniffing)
    book = openpyxl.Workbook()
    for row in (["text"], ["Be brief."]):
        book.active.append(row)
    book.save(desk.folder / "rules.xlsx")
    code, said = desk.command("memory", "show", "rules.xlsx")
    assert (code, "Be brief." in said) == (0, True)
