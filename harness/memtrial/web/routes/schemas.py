"""What requests have in common."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field

from memtrial_memory import InputError

Id = Annotated[str, Path(description="An id, or enough of its start.", max_length=64)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class BodyWithActor(Body):
    actor: str = Field("", max_length=200, description="Who the log names. By default, the server's user.")

    @property
    def name(self) -> str | None:
        if self.actor.isspace():
            raise InputError("The log needs a name, and `actor` is blank. Give one, or leave the field out.")
        return self.actor.strip() or None
