PYTHON ?= python3
BIN := .venv/bin

# Where `make test-all` installs programs. For root, PostgreSQL runs as `nobody`, who may not reach the checkout.
MEMTRIAL_TEST_TOOLS ?= $(if $(filter 0,$(shell id -u)),/var/tmp/memtrial-tools,$(CURDIR)/.tools)
installed = $(shell ls -d "$(MEMTRIAL_TEST_TOOLS)/$(1)" 2>/dev/null)

# More than the cores of a small machine, since tests spend over a third of their time waiting.
WORKERS ?= 4

.PHONY: demo test test-all pytest programs lint docs minilm test-cockroach

demo: .venv/.installed
	$(BIN)/memtrial demo

# Skips the tests that lack a program, and says which.
test: lint
	@$(MAKE) --no-print-directory pytest

# Installs the programs and the model first. Then a test that lacks one fails.
test-all:
	@$(MAKE) --no-print-directory -j2 programs minilm
	@$(MAKE) --no-print-directory -j2 lint pytest CI=true

pytest: export PATH := $(PATH):$(MEMTRIAL_TEST_TOOLS)/conda/bin
pytest: export MEMTRIAL_TEST_POSTGRES_BIN ?= $(call installed,conda/bin)
pytest: export MEMTRIAL_TEST_PHOENIX ?= $(call installed,phoenix/bin/phoenix)
pytest: export MEMTRIAL_TEST_TAU ?= $(call installed,tau/bin/tau)
# Tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the packages again.
pytest: .venv/.installed-dev
	$(BIN)/python -m compileall -q harness agents memory
	MAKEFLAGS= $(BIN)/pytest -q -n $(WORKERS) --dist worksteal $(TESTS)

programs: $(BIN)/uv
	tests/support/install-programs "$(MEMTRIAL_TEST_TOOLS)"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites commands.md, suite-file.md and api.md in docs/ from the code.
docs: .venv/.installed-dev
	$(BIN)/python -m docs.reference

# Optional: the test of MiniLM skips without this. The model (90 MB) is fetched here, so that no test downloads it.
minilm: .venv/.installed-embeddings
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

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install -q uv

# uv is much faster, but does not read pip's settings, such as a private index.
install = $(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -e '.[$(1)]' || $(BIN)/pip install -q -e '.[$(1)]'

.venv/.installed-dev: pyproject.toml | $(BIN)/uv
	$(call install,dev)
	@touch $@ .venv/.installed

.venv/.installed-embeddings: .venv/.installed-dev
	$(call install,embeddings)
	@touch $@
