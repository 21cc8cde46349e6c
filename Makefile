PYTHON ?= python3
KAFKA_PORT ?= 9092
BASE ?= main
SEED ?= 1
FAULTS ?= 60
BIN := .venv/bin
LOWEST := .cache/lowest
# The tests of the code that calls the libraries.
AT_LOWEST := tests/runtime/replay tests/config tests/export tests/decode tests/metrics tests/kafka \
	tests/state tests/api tests/files

# The tests start the program often. Each start would compile it, and spin up a pool of threads.
unexport PYTHONDONTWRITEBYTECODE
test test-lowest: export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test test-lowest lint kafka bench compare faults flink grafana

demo: .venv/.installed  ## Simulated models on an embedded broker
	@$(BIN)/streameval demo $(ARGS)

test: .venv/.installed-dev  ## All tests; ARGS="-m 'not services and not slow'" for the quick ones
	$(BIN)/pytest -q -n auto --dist loadfile --no-loadscope-reorder $(ARGS)

test-lowest: $(LOWEST)/.installed  ## With each dependency at its lower bound
	$(LOWEST)/bin/pytest -q -m 'not services and not slow' $(AT_LOWEST) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/.installed  ## A throwaway Apache Kafka on loopback, until Ctrl-C
	@exec $(BIN)/python -m tests.services.broker $(KAFKA_PORT)

bench: .venv/.installed-dev  ## Fails on a regression; ARGS="payloads --record" for one section
	$(BIN)/python -m benchmarks $(ARGS)

compare: .venv/.installed-dev  ## This checkout's outputs against those of the commit BASE
	$(BIN)/python -m tests.compare $(BASE) $(ARGS)

faults: .venv/.installed-dev  ## Random faults on three brokers, under traffic
	$(BIN)/python -m tests.cluster $(SEED) $(FAULTS)

flink: .venv/.installed-dev  ## The join of examples/flink, on a local Flink
	$(BIN)/pytest -q tests/flink/checks.py $(ARGS)

grafana: .venv/.installed-dev  ## The dashboards' tables, through Grafana's own code; it needs npm
	$(BIN)/pytest -q tests/deploy/grafana_checks.py $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"streameval needs Python 3.11 or later; try: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.installed

$(LOWEST)/.installed: pyproject.toml tests/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -m tests.lowest > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check --no-compile \
		--constraint $(LOWEST)/bounds.txt --editable '.[test]'
	@touch $@
