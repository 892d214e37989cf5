PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-slow test-all lint format docs catalogue speed scores defaults lock

demo: $(VENV)/installed
	$(BIN)/canter train sac Pendulum-v1 --bounds pendulum-stabilize --out runs/demo --overwrite
	$(BIN)/canter eval runs/demo --episodes 100

test: $(VENV)/installed
	$(PYTEST) -m "not slow and not exhaustive" $(ARGS)

test-slow: $(VENV)/installed
	$(PYTEST) -m "slow and not exhaustive" $(ARGS)

test-all: $(VENV)/installed
	$(PYTEST) $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

docs: $(VENV)/installed
	$(BIN)/mkdocs build --strict

catalogue: $(VENV)/installed
	$(BIN)/python docs/catalogue.py

speed: $(VENV)/installed
	$(BIN)/python benchmarks/speed.py $(ARGS)

scores: $(VENV)/installed
	$(BIN)/python benchmarks/scores.py $(ARGS)

defaults: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock \
		--requirement benchmarks/suite/requirements.txt
	$(BIN)/python benchmarks/defaults.py $(ARGS)

# Needs uv. One file serves every platform and version of Python.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(VENV)/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Canter needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
