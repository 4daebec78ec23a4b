PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
LOWEST_VENV ?= .venv-lowest
export SERVERS ?= .servers
BIN := $(abspath $(VENV))/bin
PARALLEL := -n 2 --dist loadgroup
PYTEST := $(BIN)/pytest $(PARALLEL)
LOWEST_TESTS ?= tests/airflow/test_first_run.py tests/conformance/test_scenarios.py::test_scenario \
	tests/engine/test_time.py tests/project/test_own_dialect.py tests/project/test_window_use.py \
	tests/install/test_misread_sql.py tests/dag/test_stops.py::test_a_stop_waits_for_airflows_answer \
	tests/alerts/test_channels.py::test_chat_services airflow_provider_mesh/core

export PATH := $(BIN):$(PATH):$(abspath $(SERVERS))/chromium/bin
# Playwright's own Node needs libatomic, which tests/programs.py unpacks with Chromium on a bare Debian.
export LD_LIBRARY_PATH := $(if $(LD_LIBRARY_PATH),$(LD_LIBRARY_PATH):)$(abspath $(SERVERS))/chromium/lib

.PHONY: help demo demo-break demo-fix test test-lowest test-distributed programs quick lint bench

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-17s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.installed-demo ## Run the example in a local Airflow, until Ctrl-C
	@$(BIN)/python -u -m demo serve

demo-break: $(VENV)/.installed-demo ## Send a bad batch to the running demo
	@$(BIN)/python -u -m demo break

demo-fix: $(VENV)/.installed-demo ## Repair the source and clear the red sensor
	@$(BIN)/python -u -m demo fix

# One worker more than there are cores in CI, as the one with the real Airflow mostly waits.
test: lint programs ## Run every check and every test
	$(PYTEST) -n 3

test-lowest: $(LOWEST_VENV)/.installed ## Run the scenarios and a real DAG on the lowest supported versions
	$(LOWEST_VENV)/bin/python -m tests.install.bounds
	@$(LOWEST_VENV)/bin/python -m tests.programs postgres
	$(LOWEST_VENV)/bin/pytest $(PARALLEL) $(LOWEST_TESTS)

test-distributed: $(VENV)/.installed-dev-distributed programs ## Test Trino, Celery workers and the compose file
	@$(BIN)/python -m tests.programs distributed
	PATH="$$PATH:$(abspath $(SERVERS))/distributed/bin" $(PYTEST) tests/distributed

programs: $(VENV)/.installed-dev ## Find Postgres and Chromium, or install them into .servers
	@$(BIN)/python -m tests.programs postgres chromium

quick: $(VENV)/.installed-dev ## Run the conformance scenarios and the doctests
	$(PYTEST) -m "not slow" tests/conformance airflow_provider_mesh/core

lint: $(VENV)/.installed-dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev ## Measure it beside its peers; BENCH="cli parse" picks groups
	@$(BIN)/python -m benchmarks $(BENCH)

# The libraries that are not ours to bound are those of the day after Airflow 3.1.0, which later ones have broken.
LOWEST_INSTALL = $(BIN)/uv pip install --quiet --python $(LOWEST_VENV) --exclude-newer 2025-09-26 \
	--exclude-newer-package duckdb=false --exclude-newer-package sqlglot=false

$(LOWEST_VENV)/.installed: pyproject.toml | $(VENV)/bin/uv
	@echo "Installing the lowest versions into $(LOWEST_VENV)..."
	@$(BIN)/uv venv --quiet --clear --python 3.11 $(LOWEST_VENV)
	@$(LOWEST_INSTALL) --resolution lowest-direct --editable ".[apprise,demo,openlineage,pandas,postgres,trino]"
	@$(LOWEST_INSTALL) --editable ".[test]"
	@touch $@

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/bin/uv: | $(VENV)/bin/python
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# uv is much faster, but does not read pip's settings, so behind a private index pip takes over.
$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/uv
	@echo "Installing into $(VENV)..."
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]" \
		|| $(BIN)/python -m pip install --quiet --editable ".[$*]"
	@$(BIN)/python -m compileall -q airflow_provider_mesh
	@touch $@
