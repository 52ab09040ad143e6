# Every target makes the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
INPUT ?= README.md
WORKERS ?= 2

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
SOURCES := setup.cfg setup.py $(shell find txstorm twisted -name '*.py' -o -name '*.pxd' -o -name '*.pyx' \
	-o -name '*.thrift' -o -name '*.xml' -o -name '*.html' -o -name '*.css' -o -name '*.js')
PEERS := $(patsubst %,build/interop/%/classpath,$(shell cat tests/interop/peer/versions.txt))
CHAOS = PYTHONPATH=tests $(BIN)/python -m chaos $(if $(SEED),--seed $(SEED)) $(ARGS)

.PHONY: run test test-interop peers chaos chaos-short lint bench clean
.PHONY: test-cluster test-cluster-default test-cluster-resource-aware

run: $(VENV)/.txstorm
	@$(BIN)/txstorm run examples/wordcount.py --workers $(WORKERS) -o input='$(INPUT)'

test: $(VENV)/.extra-test $(VENV)/.txstorm
	$(BIN)/pytest -q -n 4 -m 'not large'

# Needs a JDK and Maven. ARGS go to pytest, as in ARGS='-k 2.4.0'.
test-interop: $(VENV)/.extra-test $(VENV)/.txstorm peers
	tests/interop/isolated.sh $(BIN)/pytest -q tests/interop $(ARGS)

peers: $(PEERS)

# SEED repeats a run's faults. ARGS='--only untracked' picks runs.
chaos: $(VENV)/.txstorm
	@$(CHAOS)

chaos-short: $(VENV)/.txstorm
	@$(CHAOS) --short

# Needs a JDK, Maven and ZooKeeper. Each half has a cluster of its own, so -j2 runs them side by side.
# Their logs are left in build/.
test-cluster: test-cluster-default test-cluster-resource-aware
test-cluster-default: TESTS = not manual
test-cluster-default: build/interop/1.2.4/classpath
test-cluster-resource-aware: TESTS = manual or mixed
test-cluster-resource-aware: SCHEDULER = --resource-aware
test-cluster-default test-cluster-resource-aware: $(VENV)/.extra-test $(VENV)/.txstorm
	rm -rf build/$@
	$(BIN)/txstorm sandbox --config tests/storm_cluster/cluster.yaml --logs build/$@ $(SCHEDULER) \
		$(BIN)/pytest -q --timeout 300 tests/storm_cluster -k '$(TESTS)'

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.extra-bench $(VENV)/.txstorm
	@$(BIN)/python benchmarks/run.py

clean:
	rm -rf $(VENV) build dist *.egg-info

build/interop/%/classpath: $(shell find tests/interop/peer -type f)
	tests/interop/peer/build.sh $* $(@D)

$(VENV)/.tools:
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) install 'setuptools>=70.1' 'Cython>=3.1'
	@touch $@

# A real install, so that the checkout never holds compiled modules that hide later edits. Without
# isolation, build/ is kept and only what changed is compiled again.
$(VENV)/.txstorm: $(VENV)/.tools $(SOURCES)
	@echo 'Installing txstorm in $(VENV); compiling takes about a minute the first time.' >&2
	@$(PIP) install --no-build-isolation .
	@touch $@

$(VENV)/.extra-%: setup.cfg | $(VENV)/.txstorm
	@$(PIP) install --no-build-isolation '.[$*]'
	@touch $@
