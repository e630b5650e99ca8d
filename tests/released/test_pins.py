"""Renaming something in the code must change no trial's id, no stored field and no saved result."""

import base64
import gzip
import json
import pickle
from functools import partial

import pytest

import memtrial
from memtrial.verdicts.rules import Rules
from released.pins import PINS, copy_suite, described, stored_trials
from released.test_promises import known_then


@pytest.fixture(params=sorted(PINS.glob("*.json.gz")), ids=lambda file: file.name.removesuffix(".json.gz"))
def pinned(request):
    return json.loads(gzip.decompress(request.param.read_bytes()))


def test_the_same_files_give_the_same_ids_and_rows(pinned, tmp_path, monkeypatch):
    copy_suite(tmp_path)
    monkeypatch.chdir(tmp_path)
    # A new trial may have a later method, and so another id. `run` looks for this one first.
    monkeypatch.setattr("memtrial.trials.plan.Rules", partial(Rules, method=pinned.get("method", 1)))
    now = stored_trials()
    for name, then in pinned["trials"].items():
        assert now[name]["id"] == then["id"], name
        assert known_then(now[name], then) == then, name


def test_pickled_results_load(pinned):
    for name, then in pinned["pickles"].items():
        loaded = pickle.loads(base64.b64decode(then["pickle"]))
        assert known_then(described(loaded), then["described"]) == then["described"], name
        if isinstance(loaded, memtrial.Trial):
            assert loaded.id in loaded.to_html()
            assert len(loaded.to_frame()) == len(loaded.cases)
            assert described(pickle.loads(pickle.dumps(loaded))) == described(loaded)
