"""A throwaway PostgreSQL server with pgvector, on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from support import free_port

HOW_TO_INSTALL = "PostgreSQL with pgvector was not found. Install it, or name its bin in MEMTRIAL_TEST_POSTGRES_BIN."


def find_postgres():
    """The folder of a PostgreSQL's programs, if one has pgvector."""
    on_path = shutil.which("initdb")
    folders = [os.environ.get("MEMTRIAL_TEST_POSTGRES_BIN"), on_path and Path(on_path).resolve().parent]
    for folder in map(Path, filter(None, [*folders, *Path("/usr/lib/postgresql").glob("*/bin")])):
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
            if Path(shared, "extension", "vector.control").exists():
                return folder
    return None


def create_database(server_url):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    base, _, query = server_url.partition("?")
    return name, f"{base.rpartition('/')[0]}/{name}" + (f"?{query}" if query else "")


def drop_database(server_url, name):
    with psycopg.connect(server_url, autocommit=True) as connection:
        cockroach = connection.info.parameter_status("crdb_version")
        connection.execute(f"DROP DATABASE {name} {'CASCADE' if cockroach else 'WITH (FORCE)'}")


class PostgresServer:
    def __init__(self, programs, settings=""):
        self.programs = programs
        self.settings = settings
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.data = Path(tempfile.mkdtemp(prefix="memtrial-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.data, self.user)

    def __enter__(self):
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.data, ignore_errors=True)

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "-w", "stop", check=False)

    @contextmanager
    def frozen(self):
        """Every process stands still, while the kernel keeps the connections open."""
        postmaster = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c max_connections=300"
        self._run("pg_ctl", "-l", self.data / "log", "-w", "-o", f"{options} {self.settings}", "start")

    def _run(self, program, *arguments, check=True):
        command = [self.programs / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self.user, cwd=self.data, check=check, stdout=subprocess.DEVNULL)
