"""Who may reach the app: the names that it answers to, and its token."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from memtrial.reviewers import SESSION_SECONDS
from memtrial_memory import InputError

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
        if token and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token):
            raise InputError(f"MEMTRIAL_TOKEN needs at least {_SHORTEST_TOKEN} ASCII characters, and no space.")
        return cls(frozenset({*_LOOPBACK_NAMES, *hosts}), token or None)

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given, self.token)

    @property
    def open_to(self) -> str | None:
        """A name by which other machines reach it, if there is one."""
        return min((host for host in self.hosts if not _is_loopback(host)), default=None)

    def new_session(self, store_id: str) -> str:
        """What a browser keeps in place of the token. It ends on time, or when the token is changed."""
        return self._signed(f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}", store_id)

    def is_session(self, given: str, store_id: str) -> bool:
        """It holds only for the store that would hear of its end."""
        is_signed = self.token is not None and _same(given, self._signed(given.rpartition(".")[0], store_id))
        return is_signed and int(given.partition(".")[0]) > time.time()

    def _signed(self, session: str, store_id: str) -> str:
        signed = f"session {store_id} {session}".encode(errors="replace")
        return f"{session}.{hmac.new((self.token or '').encode(), signed, 'sha256').hexdigest()}"


def cookie_name(authority: str) -> str:
    """A browser shares cookies among all the ports of a host, so the name has the port of the Host header in it."""
    port = urlsplit(f"//{authority}").port if authority.count(":") == 1 or "]" in authority else None
    return f"memtrial_session_{port}" if port else "memtrial_session"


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
