import shutil
import tempfile

import pytest

from support import unavailable
from support.repositories import Repository


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shutil.which("git") or unavailable("git was not found. Install it.")
    repository = Repository(tmp_path)
    monkeypatch.chdir(repository.folder)
    monkeypatch.setenv("HOME", str(repository.home))
    monkeypatch.setenv("TMPDIR", str(repository.temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return repository
