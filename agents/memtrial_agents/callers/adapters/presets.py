"""The event streams of Claude Code and Codex, read as they arrive."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from memtrial_agents.core.attempt import amount, combined
from memtrial_agents.core.template import map_strings
from memtrial_agents.protocol import Crash, Refused, Reply, ToolCall, Unavailable, with_partial
from memtrial_memory import MemtrialError

_LONGEST_EVENT = 50_000_000
_LONGEST_ARGUMENT = 10_000
"""An agent passes whole files to its tools. The diff has them."""
CODEX_INSTRUCTION_BYTES = 32 * 1024
"""Codex stops loading there, unless its project_doc_max_bytes is raised."""
_REFUSAL = re.compile(
    r"\b40[1-4]\b|api.key|/login|not logged in|unauthori[sz]ed|authentication|credit balance|quota|billing"
    r"|usage limit|hit your limit",
    re.IGNORECASE,
)
_THROTTLING = re.compile(r"\b(429|529)\b|rate.?limit|too many requests|overloaded|at capacity", re.IGNORECASE)
_OUTAGE = re.compile(r"\b5\d\d\b|connect|timed out|server error|network|high demand", re.IGNORECASE)


class EventStream:
    """JSON, one event a line."""

    flags = ""
    """What makes the program print its events."""
    key_variable = ""
    """Where the program looks for its API key."""

    def __init__(self) -> None:
        self.session = ""
        self._line = bytearray()
        self._text: Any = ""
        self._calls: dict[object, ToolCall] = {}
        self._usage: list[Reply] = []
        self._failure = ""
        self._has_begun = self._has_ended = False

    @staticmethod
    def does_not_load(files: Collection[str]) -> list[str]:
        """Those of a workspace's instruction files that the program is known not to read by itself."""
        raise NotImplementedError

    def add(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._read_line(bytes(self._line) + end)
            self._line.clear()
        self._line += rest
        if len(self._line) > _LONGEST_EVENT:
            raise Crash(f"An event is over the limit of {_LONGEST_EVENT:,} bytes.")

    def reply(self, exit_message: str, model: str | None) -> Reply:
        """`exit_message` is empty if the program exited 0."""
        self.add(b"\n")
        work = Reply(tool_calls=list(self._calls.values()), model=model, cost=0 if self._usage else None)
        reply = combined([work, *self._usage], self._text)
        if not self._has_begun:
            raise Refused(f"The command printed no event that its preset knows. It needs {self.flags}. {exit_message}")
        if problem := self._failure or exit_message:
            raise with_partial(_failure(problem), reply)
        if not self._has_ended:
            raise with_partial(Unavailable("The stream of events broke off before its result."), reply)
        return reply

    def _read_line(self, line: bytes) -> None:
        try:
            event = json.loads(line.decode("utf-8-sig", errors="replace"))
        except (ValueError, RecursionError):
            return  # a notice among the events
        try:
            for each in event if isinstance(event, list) else [event]:
                if isinstance(each, dict):
                    self._read(each)
        except (LookupError, TypeError, AttributeError):
            raise Refused("The command printed an event that its preset cannot read. Its format may be new.") from None

    def _read(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def _add_call(self, id: object, name: str, arguments: Any) -> None:
        self._calls[id or len(self._calls)] = ToolCall.parse(name, map_strings(arguments, _shortened))


class ClaudeCodeStream(EventStream):
    flags = "--output-format stream-json --verbose"
    key_variable = "ANTHROPIC_API_KEY"

    @staticmethod
    def does_not_load(files: Collection[str]) -> list[str]:
        has_own = any(name.rpartition("/")[2] == "CLAUDE.md" for name in files)
        own = ("CLAUDE.md", "CLAUDE.local.md", *(() if has_own else ("AGENTS.md",)))
        return [name for name in files if name.rpartition("/")[2] not in own and ".claude/" not in name]

    def _read(self, event: dict[str, Any]) -> None:
        self.session = event.get("session_id") or self.session
        self._has_begun |= event.get("type") in ("system", "assistant")
        if event.get("type") == "assistant":
            for block in event["message"]["content"]:
                if block["type"] == "tool_use":
                    self._add_call(block.get("id"), block["name"], block.get("input"))
        elif event.get("type") == "result":
            self._has_ended = True
            self._text = event.get("structured_output") or event.get("result") or ""
            self._usage = [self._usage_of(event)]
            if event.get("is_error") or str(event.get("subtype")).startswith("error"):
                self._has_begun = True
                said = event.get("result") or " ".join(map(str, event.get("errors") or ()))
                self._failure = str(event["subtype"] if "max_" in str(event.get("subtype")) else said or "It failed.")

    @staticmethod
    def _usage_of(result: dict[str, Any]) -> Reply:
        """`usage` leaves out subagents. Neither counts cached tokens as input."""
        by_model = result.get("modelUsage") or {}
        names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        if not (tables := list(by_model.values())):
            names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            tables = [result["usage"]] if result.get("usage") else []
        if not tables:
            return Reply(cost=result.get("total_cost_usd"))
        fresh, output, read, written = (sum(int(amount(table.get(name)) or 0) for table in tables) for name in names)
        return Reply(
            input_tokens=fresh + read + written,
            output_tokens=output,
            cached_tokens=read,
            cache_write_tokens=written,
            model=max(by_model, key=lambda model: by_model[model].get("outputTokens") or 0, default=None),
            cost=result.get("total_cost_usd"),
        )


class CodexStream(EventStream):
    flags = "exec --json"
    key_variable = "CODEX_API_KEY"

    @staticmethod
    def does_not_load(files: Collection[str]) -> list[str]:
        def is_loaded(name: str) -> bool:
            folder, slash, base = name.rpartition("/")
            is_overridden = f"{folder}{slash}AGENTS.override.md" in files
            return base == "AGENTS.override.md" or (base == "AGENTS.md" and not is_overridden)

        return [name for name in files if not is_loaded(name)]

    def _read(self, event: dict[str, Any]) -> None:
        kind = str(event.get("type"))
        self._has_begun |= kind == "error" or kind.startswith(("thread.", "turn.", "item."))
        self.session = event.get("thread_id") or self.session
        if kind == "item.completed":
            self._read_item(event["item"])
        elif kind == "turn.completed":
            self._has_ended = True
            self._failure = "" if self._failure.startswith("Reconnecting") else self._failure
            used = event.get("usage") or {}
            counts = (used.get("input_tokens"), used.get("output_tokens"))
            self._usage.append(Reply(None, *counts, cached_tokens=used.get("cached_input_tokens")))
        elif kind in ("turn.failed", "error"):
            error = event.get("error") or event
            self._failure = str((error.get("message") if isinstance(error, dict) else error) or "The turn failed.")

    def _read_item(self, item: dict[str, Any]) -> None:
        if item["type"] == "agent_message":
            self._text = item.get("text") or ""
        elif item["type"] == "mcp_tool_call":
            self._add_call(item.get("id"), item["tool"], item.get("arguments"))
        elif item["type"] in ("command_execution", "file_change", "web_search"):
            kept = {name: item[name] for name in ("command", "exit_code", "changes", "query") if name in item}
            self._add_call(item.get("id"), item["type"], kept)


PRESETS: dict[str, type[EventStream]] = {"claude-code": ClaudeCodeStream, "codex": CodexStream}


def named_model(command: Sequence[str]) -> str | None:
    """Codex's events do not say which model they used."""
    for word, following in zip(command, [*command[1:], ""], strict=True):
        flag, _, value = word.partition("=")
        if flag == "--model" or (flag == "-m" and "exec" in command):
            return value or following or None
    return None


def _failure(message: str) -> MemtrialError:
    """The provider's trouble says nothing about the memory."""
    if _REFUSAL.search(message):
        return Refused(message)
    if (throttled := bool(_THROTTLING.search(message))) or _OUTAGE.search(message):
        return Unavailable(message, throttled=throttled)
    return Crash(message)


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_ARGUMENT:
        return text
    kept = text[:_LONGEST_ARGUMENT].rpartition("\n")[0]  # whole lines, since half a secret could not be blanked
    return f"{kept}\n[{len(text) - len(kept):,} characters left out]"
