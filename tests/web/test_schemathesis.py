"""Generated requests, valid and not. benchmarks/serve.py sends many more."""

from web.served import fuzz


def test_no_request_causes_a_server_error(url, tmp_path, local):
    done = fuzz(url, tmp_path, local.address, examples=12, phases="fuzzing")
    assert done.returncode == 0, done.stdout + done.stderr
    assert any(change.operation in ("support", "contradict", "retract") for change in local.memory.changes(1000))
