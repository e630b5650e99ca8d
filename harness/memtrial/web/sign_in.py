"""Telling who a token or a session belongs to, by what the store says now."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from starlette.requests import Request

from memtrial.reviewers import SESSION_SECONDS, Reviewers
from memtrial.web.access import Access, cookie_name
from memtrial.web.shared_call import SharedCall
from memtrial.web.visitor import ANYONE, STRANGER, TOKEN_HOLDER, Visitor
from memtrial_memory import InputError, Memory, StoreError
from memtrial_memory.internal import TimedOutError

_SIGN_OUT_SECONDS = 4


class Credentials(NamedTuple):
    token: str = ""
    session: str = ""

    @classmethod
    def of(cls, request: Request) -> "Credentials":
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        session = request.cookies.get(cookie_name(request.headers["host"]), "")
        return cls(token.strip() if scheme.lower() == "bearer" else "", session)


class SignIn:
    """A reviewer's session is a row, since a key that could sign one would be in the store for any role to read.

    MEMTRIAL_TOKEN's is signed with that token, so it can begin on a database that takes no writes.
    """

    def __init__(self, access: Access, probe: Memory, writer: Memory) -> None:
        self._access, self._store_id = access, probe.namespace.id
        self._reading, self._writing = Reviewers(probe), Reviewers(writer)
        self.roster = self._reading.roster()
        """The last that was read."""
        self.is_required = bool(access.token or self.roster.reviewers)
        """Once true it stays so, whatever becomes of the reviewers or of the database."""
        if access.open_to and not self.is_required:
            raise InputError(
                f"Whoever can reach {access.open_to} could approve a change, so it needs sign-in. Add a reviewer with "
                "`memtrial reviewers add NAME --role approve`, or put a long random token in MEMTRIAL_TOKEN: "
                "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."
            )
        self._unrecorded: dict[str, float] = {}
        """Sessions that have ended here and that the store has yet to hear of, and when each would have expired."""
        self._next_recording = 0.0
        self._refresh, self._record = SharedCall(self._read_roster), SharedCall(self._record_sign_outs)

    async def identify(self, given: Credentials, patience: float = 0) -> Visitor:
        """Raises StoreError if that needs the database, and it has not answered after `patience` seconds."""
        if self._access.is_token(given.token) or (self.is_required and not any(given)):
            return self.last_known(given)
        deadline = time.monotonic() + patience
        while True:
            try:
                await self._refresh.start()
                break
            except TimedOutError:
                if time.monotonic() > deadline:
                    raise
        if self._unrecorded and time.monotonic() > self._next_recording:
            self._next_recording = time.monotonic() + 1
            self._record.start()
        return self.last_known(given)

    def last_known(self, given: Credentials) -> Visitor:
        session = given.session
        has_ended, roster = session in self._unrecorded, self.roster  # in this order, as it moves from one to the other
        if not self.is_required:
            return ANYONE
        if self._access.is_token(given.token):
            return TOKEN_HOLDER
        if given.token and (reviewer := roster.with_token(given.token)):
            return Visitor.of(reviewer)
        if has_ended or roster.has_ended(session):
            return STRANGER
        if reviewer := roster.with_session(session, time.time()):
            return Visitor.of(reviewer)
        return TOKEN_HOLDER if self._access.is_session(session, self._store_id) else STRANGER

    def start_session(self, token: str) -> str:
        """For a token that `identify` has accepted. It may wait for the database."""
        # Not by asking the roster: a reviewer who was revoked just now would get the shared token's session.
        if self._access.is_token(token) or not self.is_required:
            return self._access.new_session(self._store_id)
        return self._writing.start_session(token)

    async def end_session(self, session: str) -> bool:
        """It ends here at once. Returns whether other servers know too; if not, they are told as soon as can be."""
        if not self.last_known(Credentials(session=session)).is_signed_in:
            return True
        self._unrecorded[session] = time.time() + SESSION_SECONDS
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self._record.start(), _SIGN_OUT_SECONDS)
            return True
        return False

    def close(self) -> None:
        self._refresh.close()
        self._record.close()

    def _read_roster(self) -> None:
        roster = self._reading.roster(self.roster)
        self.is_required = self.is_required or bool(roster.reviewers)
        self.roster = roster

    def _record_sign_outs(self) -> None:
        """Each is forgotten here only once the roster has it."""
        for session, expires_at in self._unrecorded.copy().items():
            if self.roster.has_ended(session) or expires_at < time.time():
                del self._unrecorded[session]
            elif not self._writing.roster().has_ended(session):
                self._writing.end_session(session)
