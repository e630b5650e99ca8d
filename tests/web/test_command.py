"""`memtrial serve` as a process."""

import os
import re
import signal
import socket
import subprocess

import httpx

from support.suites import Project, memtrial_command
from web.served import TOKEN


def test_it_serves_the_suites_store_until_it_is_stopped(tmp_path):
    trial = Project(tmp_path).run()
    environment = {**os.environ, "MEMTRIAL_TOKEN": TOKEN, "MEMTRIAL_ALLOW_HOSTS": "a.test, b.test"}
    command = memtrial_command("serve", "--port", "0")
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=-1, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            said = server.stdout.readline() + server.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+/", said)[0]
            headers = {"Authorization": f"Bearer {TOKEN}", "Host": "b.test"}
            listed = httpx.get(f"{address}api/v1/trials", headers=headers, trust_env=False, timeout=60).json()
            assert [each["id"] for each in listed] == [trial.id]
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.stdout.read(), server.wait(60), TOKEN in said) == ("", 0, False)


def test_a_port_in_use_and_a_missing_token_are_bad_input(tmp_path):
    project = Project(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = project.command("serve", "--port", taken.getsockname()[1])
    assert (done.returncode, "the port is in use" in done.stderr) == (2, True)
    done = project.command("serve", "--allow-host", "memory.example.test")
    assert (done.returncode, "MEMTRIAL_TOKEN" in done.stderr) == (2, True)
