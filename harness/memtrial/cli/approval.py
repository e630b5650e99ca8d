"""What an approver sees in the terminal."""

from memtrial.api import Promotion, Standing
from memtrial.cli.output import print_table, say, short, warn
from memtrial.wording import plural
from memtrial_memory.internal import excerpt


def print_standing(standing: Standing) -> None:
    if standing.is_live or standing.is_approved:
        say(f"Its treatment is already {'live' if standing.is_live else 'approved'}.", bold=True)
        return
    if standing.obstacles:
        say(f"It cannot be promoted: {'; '.join(standing.obstacles)}.", colour="yellow", bold=True)
    if standing.is_system:
        say("Its treatment is a memory system, so promoting would only record the approval.")
    else:
        say(f"Promoting would believe {plural(standing.believes, 'entry', 'entries')}.")
    impact = standing.invalidates
    rows = [
        *(("is newer, and would be kept", each.id, f"{each.key}: {each.text}") for each in standing.conflicts),
        *(("would end", each.id, each.text) for each in standing.ends),
        *(("would be invalid", each.id, each.text) for each in impact.beliefs),
        *(("would be invalid", each.id, each.text) for each in (*impact.decisions, *impact.replies)),
        *(("would be blocked", each.id, each.name) for each in impact.actions),
        *(("has already started", each.id, each.name) for each in impact.started),
    ]
    if rows:
        print_table(["id", "what", "effect"], [[short(id), excerpt(text, 200), effect] for effect, id, text in rows])
    print_let_through(standing)
    say(f"Nothing was changed. To promote only if all this still holds, give --seen {standing.seen}")


def print_let_through(found: Standing | Promotion) -> None:
    for sentence in found.untested:
        warn(sentence)
    for agent, case in found.accepted:
        say(f"Accepted harm: {agent} on {case}.", colour="yellow")
    for agent, label in found.accepted_groups:
        say(f"Accepted harm: {agent} on the group {label}.", colour="yellow")
