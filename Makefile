PYTHON ?= python3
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

# install.py chooses the build of torch, unless TORCH names one.
.venv/installed: pyproject.toml
	$(PYTHON) install.py
	touch $@

.venv/installed-dev: .venv/installed
	TORCH= $(PYTHON) install.py --extras dev
	touch $@
