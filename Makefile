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

.PHONY: run test test-interop test-cluster lint bench clean

run: $(VENV)/.txstorm
	@$(BIN)/txstorm run examples/wordcount.py --workers $(WORKERS) -o input='$(INPUT)'

test: $(VENV)/.extra-test $(VENV)/.txstorm
	$(BIN)/pytest -q -n 4 -m 'not large'

# Needs a JDK and Maven. ARGS go to pytest, as in ARGS='-k 2.4.0'.
test-interop: $(VENV)/.extra-test $(VENV)/.txstorm $(PEERS)
	tests/interop/isolated.sh $(BIN)/pytest -q tests/interop $(ARGS)

# Needs those and ZooKeeper. The cluster's logs are left in build/cluster.
SANDBOX := $(BIN)/txstorm sandbox --config tests/storm_cluster/cluster.yaml
CLUSTER_TESTS := $(BIN)/pytest -q --timeout 300
test-cluster: $(VENV)/.extra-test $(VENV)/.txstorm build/interop/1.2.4/classpath
	rm -rf build/cluster
	$(SANDBOX) --logs build/cluster/default \
		$(CLUSTER_TESTS) tests/storm_cluster -k "not manual"
	$(SANDBOX) --logs build/cluster/resource-aware --resource-aware \
		$(CLUSTER_TESTS) tests/storm_cluster -k "manual or mixed"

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
