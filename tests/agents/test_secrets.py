import boto3
import pytest
from moto.server import ThreadedMotoServer
from pydantic import ValidationError

from memtrial_agents.callers.adapters.command import CommandConfig
from memtrial_agents.callers.adapters.http import HttpConfig
from memtrial_agents.callers.adapters.model import OpenAIConfig
from memtrial_agents.callers.adapters.python import PythonConfig
from memtrial_agents.core.secrets import resolve_secret
from memtrial_memory import InputError
from support.agents import attempt, spec, write
from support.bedrock_server import CREDENTIALS
from support.model_server import JsonServer, ModelServer, Response

SECRET = 'hunter2-"zebra"/é-zq51'


def leaks(done):
    return any(part in repr(done) for part in ("hunter2", "zq51"))


def test_ssm_is_decrypted_sent_and_blanked(monkeypatch):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        for name, value in {
            **CREDENTIALS,
            "AWS_ENDPOINT_URL_SSM": "http://{}:{}".format(*moto.get_host_and_port()),
        }.items():
            monkeypatch.setenv(name, value)
        boto3.Session().client("ssm").put_parameter(Name="/desk/key", Value="from-ssm-9876\n", Type="SecureString")
        with ModelServer(lambda body: Response(401, f"Bad key: {body.headers['Authorization']}")) as server:
            done = attempt(spec(OpenAIConfig(model="small", base_url=server.url, api_key="ssm:/desk/key")))
        assert server.requests[0].headers["Authorization"] == "Bearer from-ssm-9876"
        assert done.text.endswith("Bad key: Bearer [secret]")
        with pytest.raises(InputError, match=r"ssm:/desk/other.*ParameterNotFound"):
            resolve_secret("ssm:/desk/other")
    finally:
        moto.stop()


def test_an_unset_variable_is_found_before_any_call(tmp_path):
    with pytest.raises(InputError, match="NOT_SET_ANYWHERE is not set"):
        attempt(spec(CommandConfig(command=["cat"], env={"KEY": "env:NOT_SET_ANYWHERE"}), tmp_path))


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "sk-live-123"},
        {"headers": {"Authorization": "Bearer sk-live-123"}},
        {"headers": {"X-Api-Key": "sk-live-123"}},
        {"base_url": "http://me:sk-live-123@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1/v1?api_key=sk-live-123"},
    ],
)
def test_a_secret_written_out_in_the_suite_is_refused(settings):
    with pytest.raises(ValidationError, match="env:NAME"):
        OpenAIConfig(model="small", **settings)


@pytest.mark.parametrize(
    "body",
    [
        "return {'debug': key}",
        "return Reply(key, tool_calls=[ToolCall(key, {key: key})], reasoning=key, model=key)",
        "return json.dumps(key) + urllib.parse.quote(key, safe='')",
        "raise KeyError(key)",
        "raise Unavailable(key)",
        "raise ValueError('x' * 975 + key + 'x' * 5000)",
    ],
)
def test_a_key_in_the_environment_never_reaches_an_attempt(tmp_path, monkeypatch, body):
    monkeypatch.setenv("DESK_API_KEY", SECRET)
    imports = "import json, os, urllib.parse\nfrom memtrial_agents import *\nkey = os.environ['DESK_API_KEY']\n"
    write(tmp_path, {"agent.py": f"{imports}def decide(r): {body}"})
    done = attempt(spec(PythonConfig(target="agent.py:decide"), tmp_path))
    assert "[secret]" in done.text
    assert not leaks(done)


def test_a_key_that_the_agent_loads_during_a_call_is_blanked(tmp_path, monkeypatch):
    monkeypatch.setenv("LATE_API_KEY", "")
    monkeypatch.delenv("LATE_API_KEY")
    write(
        tmp_path, {"agent.py": "import os\ndef decide(r): return os.environ.setdefault('LATE_API_KEY', 'late-key-123')"}
    )
    assert attempt(spec(PythonConfig(target="agent.py:decide"), tmp_path)).text == "[secret]"


def test_a_command_that_floods_its_errors_with_a_secret_leaks_no_part_of_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK", SECRET)
    command = ["sh", "-c", 'yes "$GIVEN" | head -n 9000 >&2; exit 1']
    done = attempt(spec(CommandConfig(command=command, env={"GIVEN": "env:DESK"}), tmp_path))
    assert done.text.startswith("Exit code 1.\n[secret]\n")
    assert not leaks(done)


def test_an_address_that_is_a_secret_is_blanked(monkeypatch):
    with JsonServer(lambda body: Response(500, f"No handler for {address}")) as server:
        address = f"{server.url}/hooks/hunter2"
        monkeypatch.setenv("DESK", address)
        assert attempt(spec(HttpConfig(url="env:DESK"))).text == "HTTP 500: No handler for [secret]"
