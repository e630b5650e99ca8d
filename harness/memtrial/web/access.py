"""Who may reach the app: the names that it answers to, and its token."""

import hmac
import ipaddress
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from memtrial_memory import InputError

SESSION_COOKIE = "memtrial_session"
SESSION_SECONDS = 12 * 3600
_SHORTEST_TOKEN = 16
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Access:
    hosts: frozenset[str] = frozenset(_LOOPBACK_NAMES)
    token: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, address: str, names: Iterable[str] = (), token: str | None = None) -> "Access":
        """For a server that listens on `address`, and that people also reach by `names`."""
        hosts = set()
        for name in (address, *names):
            if not (host := host_name(name.partition("://")[2].rstrip("/") or name)) or "*" in host:
                raise InputError(f'"{name}" is not a host. Write a name such as memory.example.com, or an address.')
            hosts.add(host)
        if not token and (open_to := sorted(host for host in hosts if not _is_loopback(host))):
            raise InputError(
                f"Whoever can reach {open_to[0]} could approve a change, so it needs a token. Put a long random "
                "one in MEMTRIAL_TOKEN: python -c 'import secrets; print(secrets.token_urlsafe())' makes one."
            )
        if token and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token):
            raise InputError(f"MEMTRIAL_TOKEN needs at least {_SHORTEST_TOKEN} ASCII characters, and no space.")
        return cls(frozenset({*_LOOPBACK_NAMES, *hosts}), token or None)

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given, self.token)

    def new_session(self) -> str:
        """What a browser keeps in place of the token. It ends on time, or when the token is changed."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def is_session(self, given: str) -> bool:
        ends = given.partition(".")[0]
        return _same(given, self._signed(ends)) and int(ends) > time.time()

    def _signed(self, ends: str) -> str:
        return f"{ends}.{hmac.new((self.token or '').encode(), f'session {ends}'.encode(), 'sha256').hexdigest()}"


def host_name(authority: str) -> str | None:
    """Of a Host header or a bare address, without the port. None if it is neither."""
    try:
        parts = urlsplit(f"//[{authority}]" if authority.count(":") > 1 and "[" not in authority else f"//{authority}")
        _ = parts.port  # raises for a bad one
    except ValueError:
        return None
    return None if parts.path or parts.query or parts.fragment or "@" in authority else parts.hostname


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
