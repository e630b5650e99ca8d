"""`memtrial reviewers`."""

from typing import TYPE_CHECKING

import click

from memtrial.cli.engine_commands import Result, memory_command
from memtrial.cli.output import say, table, when

if TYPE_CHECKING:
    from memtrial.reviewers import Role
    from memtrial_memory import Memory


@memory_command("add", creates=True, per_user=False)
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["read", "approve"]),
    required=True,
    help="read: look, and change nothing. approve: do everything.",
)
def add(memory: "Memory", name: str, role: "Role") -> Result:
    """Add a reviewer, and print their token. It is shown only this once.

    From then on the app asks everyone to sign in, on loopback too, and even if it is already running.
    """
    from memtrial.reviewers import Reviewers

    token, namespace = Reviewers(memory).add(name, role), memory.namespace

    def show() -> None:
        where = f'namespace "{namespace.name}" of {namespace.database.location}'
        say(f"{name} may {role} in {where}. Give them this token, which cannot be shown again:", err=True)
        say(token)

    return Result({"name": name, "role": role, "token": token}, show)


@memory_command("list", per_user=False)
def list_(memory: "Memory") -> Result:
    """List the reviewers, with those who have been revoked."""
    from memtrial.reviewers import Reviewers

    found = list(Reviewers(memory).roster().reviewers.values())
    rows = [
        [each.name, each.role, when(each.added_at), each.added_by, when(each.revoked_at), each.revoked_by or ""]
        for each in found
    ]
    nothing = "There is no reviewer. `memtrial reviewers add` makes one."
    return Result(found, lambda: table(["name", "role", "added", "by", "revoked", "by"], rows, nothing))


@memory_command("revoke", per_user=False)
@click.argument("name")
def revoke(memory: "Memory", name: str) -> Result:
    """End a reviewer's token and sessions at once. The app still asks for sign-in after the last is revoked."""
    from memtrial.reviewers import Reviewers

    reviewers = Reviewers(memory)
    reviewers.revoke(name)
    left = sum(not each.revoked_at for each in reviewers.roster().reviewers.values())
    warning = "" if left else " No reviewer is left, so until you add one the app admits only MEMTRIAL_TOKEN."
    return Result({"name": name, "reviewers_left": left}, f"Revoked {name}, and ended their sessions.{warning}")


command = click.Group("reviewers", [add, list_, revoke], help="Say who may sign in to the review app, and as what.")
