"""Phoenix's gRPC port listens on every interface, so its tests run where loopback is the only one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import unavailable

IN_A_NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_against_a_real_phoenix(tmp_path):
    program = shutil.which(os.environ.get("MEMTRIAL_TEST_PHOENIX") or "phoenix")
    if not program:
        unavailable("Phoenix was not found. Install the phoenix extra, or name its program in MEMTRIAL_TEST_PHOENIX.")
    if not shutil.which("unshare") or subprocess.run([*IN_A_NAMESPACE, "true"], capture_output=True).returncode:
        unavailable("This needs a network namespace: Linux, with `unshare` and `ip`, and leave to use them.")
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*IN_A_NAMESPACE, *inner, f"--basetemp={tmp_path / 'inner'}", Path(__file__).with_name("in_namespace.py")],
        env={**os.environ, "MEMTRIAL_TEST_PHOENIX": program},
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
