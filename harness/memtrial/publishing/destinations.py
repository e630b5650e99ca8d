"""Where a trial is to be published. Nothing is sent unless the caller, the suite or the environment names a place."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

from memtrial.suite.config import CollectorSettings, PhoenixSettings
from memtrial.suite.file import read_settings
from memtrial_agents.core.secrets import resolve_secret
from memtrial_memory import InputError

TRACES_PATH = "/v1/traces"
OTLP_TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


class Destinations(NamedTuple):
    """Their addresses and secrets are still references, so that a mistake in one does not hold up the other."""

    phoenix: PhoenixSettings | None
    collector: CollectorSettings | None


def configured(suite: Path, phoenix_url: str | None = None, collector_url: str | None = None) -> Destinations:
    """An address that is given replaces all others, and gets none of the suite's secrets unless it is the suite's."""
    settings = read_settings(suite) if suite.is_file() else None
    phoenix, collector = (settings.phoenix, settings.collector) if settings else (None, None)
    if phoenix_url is None and collector_url is None:
        return Destinations(phoenix or _phoenix_of_environment(), collector or _collector_of_environment())
    if phoenix_url is not None and not (phoenix and phoenix.url == phoenix_url):
        phoenix = PhoenixSettings.model_construct(url=phoenix_url, project=phoenix.project if phoenix else None)
    if collector_url is not None and not (collector and collector.url == collector_url):
        collector = CollectorSettings.model_construct(url=collector_url)
    return Destinations(None if phoenix_url is None else phoenix, None if collector_url is None else collector)


def phoenix_address(settings: PhoenixSettings) -> str:
    parts = urlsplit(_checked(settings.url, "Phoenix"))
    return urlunsplit((parts.scheme, parts.netloc, parts.path.rstrip("/").removesuffix(TRACES_PATH), "", ""))


def collector_address(settings: CollectorSettings) -> str:
    url = _checked(settings.url, "the collector")
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH
    return url if settings.url == f"env:{OTLP_TRACES_ENDPOINT}" else urlunsplit(parts._replace(path=path))


def _checked(written: str, whose: str) -> str:
    url = resolve_secret(written) if written.startswith("ssm:") else _from_environment(written)
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    where = f", in {written[4:]}," if written.startswith("env:") else ""
    raise InputError(f"The address of {whose}{where} must look like http://HOST:PORT or https://HOST.")


def _from_environment(written: str) -> str:
    # Resolving would count the address as a secret, and blank it in every later message. It still explains a gap.
    return (written.startswith("env:") and _variable(written[4:])) or resolve_secret(written)


def _phoenix_of_environment() -> PhoenixSettings | None:
    name = next(filter(_variable, ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT")), None)
    return PhoenixSettings(url=f"env:{name}") if name else None


def _collector_of_environment() -> CollectorSettings | None:
    exporters = _variable("OTEL_TRACES_EXPORTER").lower() or "otlp"
    if _variable("OTEL_SDK_DISABLED").lower() == "true" or "otlp" not in exporters:
        return None
    name = next(filter(_variable, (OTLP_TRACES_ENDPOINT, "OTEL_EXPORTER_OTLP_ENDPOINT")), None)
    return CollectorSettings(url=f"env:{name}") if name else None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
