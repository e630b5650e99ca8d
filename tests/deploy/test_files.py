"""The Dockerfile, the ECS task and the workflow, as far as they can be checked with no Docker, AWS or GitHub."""

import json
import re
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import botocore.session
from botocore.validate import validate_parameters

from deploy.guide import ROOT, example

DOCKERFILE = (ROOT / "Dockerfile").read_text(encoding="utf-8")
HEALTH_CHECK = json.loads(re.search(r"(?s)HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE)[1])


def test_actionlint_passes(actionlint):
    done = subprocess.run([actionlint, ROOT / ".github/workflows/test.yml"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_build_context_has_all_that_the_wheel_is_made_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = ["pyproject.toml", project["project"]["readme"], *wheel["packages"], *wheel["force-include"]]
    let_in = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text(encoding="utf-8"))
    assert [path for path in needed if not any(f"{path}/".startswith(f"{each}/") for each in let_in)] == []


def test_the_task_has_the_shape_that_ecs_takes_and_the_images_health_check():
    task = json.loads(example("task.json"))
    ecs = botocore.session.get_session().get_service_model("ecs")
    validate_parameters(task, ecs.operation_model("RegisterTaskDefinition").input_shape)
    assert task["containerDefinitions"][0]["healthCheck"]["command"] == ["CMD", *HEALTH_CHECK]


def test_the_health_check_passes_only_on_200():
    statuses = [200, 503]

    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0) if self.path == "/healthz" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        command = [sys.executable, "-c", HEALTH_CHECK[2].replace("8420", str(server.server_port))]
        codes = [subprocess.run(command).returncode for _ in range(2)]
        server.shutdown()
    assert [*codes, subprocess.run(command, capture_output=True).returncode] == [0, 1, 1]
