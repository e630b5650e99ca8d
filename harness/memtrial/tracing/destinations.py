"""Where a trial is to be published, as the suite and the environment say. Nothing is sent unless they name a place."""

import os
from dataclasses import dataclass
from pathlib import Path

from memtrial.suite.config import CollectorSettings, PhoenixSettings
from memtrial.suite.file import read_settings


@dataclass(frozen=True)
class Destinations:
    phoenix: PhoenixSettings | None
    collector: CollectorSettings | None

    def __bool__(self) -> bool:
        return bool(self.phoenix or self.collector)


def configured(suite: Path) -> Destinations:
    settings = read_settings(suite) if suite.is_file() else None
    phoenix, collector = (settings.phoenix, settings.collector) if settings else (None, None)
    if not phoenix and os.environ.get("PHOENIX_ENDPOINT"):
        phoenix = PhoenixSettings(url="env:PHOENIX_ENDPOINT")
    return Destinations(phoenix, collector)
