PYTHON ?= python3
BIN := .venv/bin
# Two for each core, since tests also wait for servers.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(2 * os.cpu_count(), 8))')

.PHONY: demo test crash benchmark reference

demo: .venv/.installed
	$(BIN)/wishbone debug --config bootstrap/demo/demo.yaml

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n $(WORKERS) -rsfE

benchmark: .venv/.benchmarks
	$(BIN)/python benchmarks/run.py

crash: .venv/.dev
	$(BIN)/python tests/crash.py --kills 200
	$(BIN)/python tests/crash_workers.py --rounds 10

reference: .venv/.installed
	$(BIN)/python docs/reference.py > docs/reference.md

.venv/.installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
