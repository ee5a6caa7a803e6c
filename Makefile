PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1

.PHONY: install demo test lint generate chaos bench-waits

install: .venv/installed-local

demo: install
	$(BIN)/agents-stream run examples/triage/flow.yaml --input examples/triage/tickets.csv --output triaged.csv
	@cat triaged.csv

test: .venv/installed-local,dev
	$(BIN)/pytest

lint: .venv/installed-local,dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed-local,dev
	$(BIN)/python topics/generate.py
	$(BIN)/python docs/generate.py

chaos: .venv/installed-local,dev
	$(BIN)/python -m tests.chaos.run --seed $(SEED)
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --brokers 3

bench-waits: .venv/installed-local,dev
	$(BIN)/python -m benchmarks.waits

# The stem names the extras to install.
.venv/installed-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
