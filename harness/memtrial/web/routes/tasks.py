"""Tasks: what an agent has noted that it still has to do."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import HTMLResponse

from memtrial.web.rendering import page
from memtrial.web.routes.schemas import BodyWithActor, Id, Limit, Offset
from memtrial.web.site import Site, UsersSiteDep
from memtrial_memory import Belief, BeliefStatus, ConflictError, Evidence
from memtrial_memory.internal import (
    Change,
    EvidenceInput,
    Page,
    Reader,
    Window,
    acting_as,
    episodes,
    find_tasks,
    read_task,
    user_of,
)

api = APIRouter(tags=["Tasks"])
pages = APIRouter(prefix="/tasks")

_PAGE_SIZE = 50


@dataclass(frozen=True)
class TaskPage:
    total: int
    tasks: list[Belief]


@dataclass(frozen=True)
class TaskRecord:
    task: Belief
    evidence: list[Evidence]


@dataclass(frozen=True)
class TaskOutcome:
    task: Belief
    changed: bool
    message: str


class NewTask(BodyWithActor):
    text: str
    source: str = ""


class Completion(BodyWithActor):
    outcome: str = ""
    seen: BeliefStatus | None = Field(None, description="The task's status when you looked. If it has another: 409.")


@api.get("/tasks")
def list_tasks(
    site: UsersSiteDep,
    status: BeliefStatus | None = None,
    containing: Annotated[str, Query(description="Words that the text or the source must hold.")] = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> TaskPage:
    """Newest first. Open tasks have the status `active`, and a list of only those comes oldest first."""
    found = _find(site, status, containing, Window(limit, offset))
    return TaskPage(found.total, list(found))


@api.post("/tasks")
def add_task(site: UsersSiteDep, body: NewTask) -> TaskOutcome:
    """Note something that is still to do. Nothing carries it out."""
    with acting_as(body.name):
        return TaskOutcome(site.writer.add_task(body.text, source=body.source), True, "The task is added, and open.")


@api.get("/tasks/{id}")
def get_task(site: UsersSiteDep, id: Id) -> TaskRecord:
    """With its evidence, which holds the outcome of one that is done."""

    def read(reader: Reader) -> TaskRecord:
        task = read_task(reader, id)
        return TaskRecord(task, reader.evidence(task.id))

    return site.reader.engine.read(read)


@api.post("/tasks/{id}/complete")
def complete_task(site: UsersSiteDep, id: Id, body: Completion) -> TaskOutcome:
    """Mark an open task as done."""
    grounds = EvidenceInput(body.outcome)

    def complete(change: Change) -> TaskOutcome:
        task = read_task(Reader.of(change), id)
        if body.seen not in (None, task.status):
            raise ConflictError(f"The task has changed since you looked: it is now {task.status}. Nothing was saved.")
        episodes.complete_task(change, task.id, grounds)
        if task.status == BeliefStatus.DONE:
            return TaskOutcome(task, False, "The task was already done, so nothing was saved.")
        return TaskOutcome(read_task(Reader.of(change), task.id), True, "The task is done.")

    return site.writer.engine.change("complete", complete, actor=body.name)


@pages.get("")
def tasks_page(
    site: UsersSiteDep, status: BeliefStatus | Literal["any"] = BeliefStatus.ACTIVE, q: str = "", offset: Offset = 0
) -> HTMLResponse:
    tasks = _find(site, None if status == "any" else status, q, Window(_PAGE_SIZE, offset))
    return page("tasks.html", tasks=tasks, status=status, q=q, user_id=site.reader.engine.user, user_of=user_of)


@pages.get("/{id}")
def task_page(site: UsersSiteDep, id: str) -> HTMLResponse:
    why = site.reader.why(get_task(site, id).task.id)
    return page("task.html", why=why, user_id=site.reader.engine.user, user_of=user_of)


def _find(site: Site, status: BeliefStatus | None, search: str, window: Window) -> Page[Belief]:
    return site.reader.engine.read(lambda reader: find_tasks(reader, status, search, window))
