PYTHON ?= python3
# What pip is asked for, such as a particular release or a CPU-only wheel.
TORCH ?= torch
BIN := .venv/bin

.PHONY: walk test lint

# Train a Go2 into a new folder under runs/. More flags go in ARGS.
walk: .venv/installed
	$(BIN)/footwork train go2-walk $(ARGS)

# Add ARGS=--slow for the tests that tests/slow.txt lists.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
