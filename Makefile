PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := pip install --quiet --disable-pip-version-check --no-compile
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal
AT_THE_FLOORS := tests/runs/test_stored.py tests/datasets/test_formats.py \
	tests/datasets/test_columns.py tests/evaluation/test_video.py tests/envs/test_outside.py \
	tests/envs/test_envpool.py tests/cli/test_commands.py tests/policy/test_export.py \
	tests/engine/test_ray.py::test_a_ray_that_was_imported_earlier_stays_on_loopback

# Tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-floors test-all lint format docs catalogue speed scores defaults lock

demo: $(VENV)/installed
	$(BIN)/canter train sac Pendulum-v1 --bounds pendulum-stabilize --out runs/demo --overwrite
	$(BIN)/canter eval runs/demo --episodes 100

test: $(VENV)/installed
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/installed
	$(PYTEST) -m slow $(ARGS)

# Trains, resumes, exports and reads data with the lowest versions that pyproject.toml allows.
test-floors: $(VENV)-floors/installed
	$(VENV)-floors/bin/pytest -n auto --maxprocesses 8 --dist worksteal $(AT_THE_FLOORS) $(ARGS)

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
	$(BIN)/$(PIP) --constraint requirements.lock \
		--requirement benchmarks/suite/requirements.txt
	$(BIN)/python benchmarks/defaults.py $(ARGS)

# Needs uv. One file serves every platform and version of Python.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(VENV)/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Canter needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/$(PIP) --requirement requirements.lock
	$(BIN)/$(PIP) --no-deps --editable .
	@touch $@

$(VENV)-floors/installed: pyproject.toml .ci/floors.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) .ci/floors.py > $(@D)/floors.txt
	$(@D)/bin/$(PIP) --requirement $(@D)/floors.txt \
		--editable ".[mujoco,video]" hypothesis pytest-xdist
	@touch $@
