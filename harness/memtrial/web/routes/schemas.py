"""What requests have in common."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field

from memtrial.web.visitor import current_visitor

Id = Annotated[str, Path(description="An id, or enough of its start.", max_length=64)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class BodyWithActor(Body):
    actor: str = Field(
        "",
        max_length=200,
        description="Who the log names. By default, the server's user. Ignored for a reviewer, whom it always names.",
    )

    @property
    def name(self) -> str | None:
        return current_visitor().name_for(self.actor)
