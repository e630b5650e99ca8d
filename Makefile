PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs minilm test-cockroach

demo: .venv/.installed
	$(BIN)/memtrial demo

# Tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the packages again.
test: lint
	$(BIN)/python -m compileall -q harness agents memory
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites commands.md, suite-file.md and api.md in docs/ from the code.
docs: .venv/.installed-dev
	$(BIN)/python -m docs.reference

# Optional: the test of MiniLM skips without this. The model (90 MB) is fetched here, so that no test downloads it.
minilm: .venv/.installed-dev
	$(BIN)/pip install -q -e '.[embeddings]'
	$(BIN)/python -c 'from memtrial_memory.embedders.minilm import MiniLmEmbedder; MiniLmEmbedder().embed(["download"])'

# Starts three nodes with the `cockroach` on PATH. To use a cluster of your own instead, add URL=postgresql://...
test-cockroach: export MEMTRIAL_TEST_COCKROACH_URL ?= $(URL)
test-cockroach: .venv/.installed-dev
	$(BIN)/python -m benchmarks.engine.cockroach

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "memtrial needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@ .venv/.installed
