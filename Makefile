PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1
DATA ?= data

# Without cached bytecode, every test process compiles the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo chromium test conformance lint generate chaos chaos-broker-kills chaos-million bench bench-grow bench-controls bench-waits bench-quota bench-tenants bench-decisions bench-memory bench-retrieval bench-monitor

install: .venv/installed-local

demo: install
	$(BIN)/agents-stream index build examples/triage/help --name help_centre
	$(BIN)/agents-stream run examples/triage/flow.yaml --input examples/triage/tickets.csv --output triaged.jsonl
	@$(BIN)/python examples/triage/report.py examples/triage/tickets.csv triaged.jsonl

chromium: .venv/installed-local,dev
	$(BIN)/python -m tests.studio.chromium

test: .venv/installed-local,dev chromium
	$(BIN)/pytest -m "not alone" --numprocesses 4 --dist worksteal
	$(BIN)/pytest -m alone

# tests/conformance/conftest.py says how to name a server other than llama.cpp.
conformance: .venv/installed-dev,conformance
	$(BIN)/pytest tests/conformance -o timeout_func_only=true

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
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --brokers 2
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --brokers 3
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --brokers 2 --kafka 4.3.1 --faults aimed --events 4000
	$(BIN)/python -m tests.chaos.conversations --seed $(SEED)

chaos-broker-kills: .venv/installed-local,dev
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --faults broker-kills

chaos-million: .venv/installed-local,dev
	$(BIN)/python -m tests.chaos.million --seed $(SEED)

bench: .venv/installed-local,dev .venv/peers/installed
	PEERS_PYTHON=$(CURDIR)/.venv/peers/bin/python $(BIN)/python -m benchmarks.speed $(ONLY)

bench-decisions bench-memory bench-retrieval: bench-%: .venv/installed-local,dev
	$(BIN)/python -m benchmarks.$* $(DATA)

bench-monitor: .venv/installed-local,dev
	$(BIN)/python -m benchmarks.monitor read
	$(BIN)/python -m benchmarks.monitor list
	$(BIN)/python -m benchmarks.alerts

bench-grow bench-waits bench-quota bench-tenants: bench-%: .venv/installed-local,dev
	$(BIN)/python -m benchmarks.$*

.venv/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --requirement $<
	touch $@

# The stem names the extras to install. A recent pip resolves them much faster than the one that
# comes with Python 3.11, and compileall uses every core, where pip uses one.
.venv/installed-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25'
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	$(BIN)/python -m compileall -qq -j 0 agents_stream .venv/lib || true  # some packages ship templates
	touch $@
