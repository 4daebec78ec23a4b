PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
SERVERS ?= .servers
BIN := $(abspath $(VENV))/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup

export PATH := $(BIN):$(PATH)

.PHONY: help demo demo-break demo-fix test test-distributed quick lint bench

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-17s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.installed-demo ## Run the example in a local Airflow, until Ctrl-C
	@$(BIN)/python -u -m demo serve

demo-break: $(VENV)/.installed-demo ## Send a bad batch to the running demo
	@$(BIN)/python -u -m demo break

demo-fix: $(VENV)/.installed-demo ## Repair the source and clear the red sensor
	@$(BIN)/python -u -m demo fix

test: lint ## Run every check and every test
	$(PYTEST)

test-distributed: $(VENV)/.installed-dev-distributed $(SERVERS)/.installed ## Test Trino, Celery workers and the compose file
	PATH="$$PATH:$(abspath $(SERVERS))/bin" $(PYTEST) tests/distributed

quick: $(VENV)/.installed-dev ## Run the conformance scenarios and the doctests
	$(PYTEST) -m "not slow" tests/conformance airflow_provider_mesh/core

lint: $(VENV)/.installed-dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev ## Measure it beside its peers; BENCH="cli parse" picks groups
	@$(BIN)/python -m benchmarks $(BENCH)

$(SERVERS)/.installed:
	@echo "Installing Trino, Redis and Compose into $(SERVERS)..."
	@micromamba create --yes --quiet --prefix $(abspath $(SERVERS)) --override-channels --channel conda-forge \
		trino-server=434 redis-server docker-compose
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
