"""A Phoenix on this machine."""

import os
import shutil
import socket
import sysconfig
from pathlib import Path

from memtrial_memory import InputError

HOST = "127.0.0.1"
# The user's environment overrides these.
_DEFAULTS = {
    "ALLOW_EXTERNAL_RESOURCES": "false",
    "TELEMETRY_ENABLED": "false",
    "ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "DISABLE_AGENT_ASSISTANT": "true",
    "ENABLE_MCP_SERVER": "false",
    "GRPC_PORT": "0",  # any free one: memtrial does not use it, and 4317 is often a collector's
}


def find_program(named: str | None) -> str:
    if named:
        if program := shutil.which(named):
            return program
        raise InputError(f"--program: {named} is not a program that can be run.")
    if program := shutil.which("phoenix", path=sysconfig.get_path("scripts")) or shutil.which("phoenix"):
        return program
    raise InputError(
        "The Phoenix server is not installed. Install memtrial with its phoenix extra, as in "
        "`pip install '.[phoenix]'` in a copy of its source, or name another environment's with --program."
    )


def require_free(port: int) -> None:
    """Phoenix itself would take half a minute to find out."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Phoenix may be running already. "
            "If not, choose another with --port."
        ) from None


def server_environment(port: int, folder: Path) -> dict[str, str]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Name another folder with --dir.") from None
    chosen = {"PHOENIX_HOST": HOST, "PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(folder.absolute())}
    return {f"PHOENIX_{name}": value for name, value in _DEFAULTS.items()} | dict(os.environ) | chosen
