# Every path here is relative, so the checkout may live in a folder whose name has a space.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= auto
INSTALL = $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable
# Without Node, the tests of the Node worker are skipped.
NODE_PACKAGES = $(if $(shell command -v npm),node_modules/.installed)

PYTEST = $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --maxprocesses 4
SLOW = tests/fuzz/cli/test_tutorial.py tests/fuzz/worker/test_agents.py \
	tests/fuzz/search/test_reported_faults.py tests/guards/test_matrix.py \
	tests/fuzz/search/test_no_false_alarms.py tests/fuzz/api/test_pytest_plugin.py \
	tests/fuzz/driver/test_recovery.py tests/fuzz/parallel/test_processes.py \
	tests/fuzz/savercheck/test_levels.py tests/fuzz/worker/test_doors.py \
	tests/fuzz/worker/test_http.py tests/fuzz/worker/test_services.py \
	tests/guards/test_under_the_fuzzer.py tests/guards/test_weakened.py \
	tests/fuzz/search/test_first_run.py tests/fuzz/search/test_wider_faults.py tests/fuzz/node \
	tests/fuzz/search/test_guidance.py tests/fuzz/search/test_floor.py \
	tests/fuzz/sandbox/test_systems.py tests/fuzz/sandbox/test_private_view.py \
	tests/fuzz/sandbox/test_without_a_view.py tests/fuzz/cli/test_command.py \
	tests/fuzz/search/test_conversations.py

.PHONY: demo test test-slow lint

demo: $(VENV)/.installed
	$(VENV)/bin/thawline demo

test: $(VENV)/.installed-dev $(NODE_PACKAGES)
	$(PYTEST) $(addprefix --ignore=,$(SLOW))

test-slow: $(VENV)/.installed-dev $(NODE_PACKAGES)
	$(PYTEST) $(SLOW)

lint: $(VENV)/.installed-dev $(NODE_PACKAGES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(if $(NODE_PACKAGES),npx biome ci . && npx tsc,@echo 'Node is missing, so its worker is not checked.')

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"thawline needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error
	@touch $@
