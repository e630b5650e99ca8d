"""Reading a project's spans back from Phoenix."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta

from memtrial.publishing.connection import Connection, Json
from memtrial.suite.config import PhoenixSettings
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt, not_one_of

_TIMEOUT = 60
_PAGE = 500
_MARGIN = timedelta(hours=6)


def project_spans(
    settings: PhoenixSettings, project: str | None, since: datetime | None, until: datetime | None
) -> Iterator[Json]:
    """Newest first. It reads past both times, so that a session that crosses one is not taken for a shorter one."""
    window = {"start_time": since and since - _MARGIN, "end_time": until and until + _MARGIN}
    query = {name: time.isoformat() for name, time in window.items() if time}
    with closing(Connection(settings, _TIMEOUT)) as connection:
        connection.check_version()
        path = f"v1/projects/{_project_id(connection, project)}/spans"
        yield from connection.pages(path, limit=_PAGE, sort="start_time", **query)


def _project_id(connection: Connection, name: str | None) -> str:
    ids: dict[str, str] = {project["name"]: project["id"] for project in connection.pages("v1/projects")}
    if name is None and len(ids) != 1:
        raise InputError(f"Say which project of Phoenix to read, with --project: {excerpt(', '.join(ids), 300)}.")
    if name is not None and name not in ids:
        raise InputError(f"--project: {not_one_of(name, ids)}")
    return ids[next(iter(ids)) if name is None else name]
