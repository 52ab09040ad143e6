# Every target makes the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
INPUT ?= README.md
WORKERS ?= 2
OTHER_PYTHON ?= $(abspath $(VENV)/python3.14/bin/python3)

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip --quiet --disable-pip-version-check install --no-build-isolation
SETTING := $(BIN)/python -c 'import configparser, sys; \
	cfg = configparser.ConfigParser(); cfg.read("setup.cfg"); print(cfg.get(*sys.argv[1:]))'
SOURCES := setup.cfg setup.py $(shell find txstorm twisted -name '*.py' -o -name '*.pxd' -o -name '*.pyx' \
	-o -name '*.xml' -o -name '*.html' -o -name '*.css' -o -name '*.js' -o -name '*.java')
PEERS := $(patsubst %,build/interop/%/classpath,$(shell cat tests/interop/peer/versions.txt))
SANDBOX_STORM = $(shell sed -n 's/^STORM_VERSION = //p' txstorm/cluster/sandbox/release.py)
CHAOS = PYTHONPATH=tests $(BIN)/python -m chaos $(if $(SEED),--seed $(SEED)) $(ARGS)

# What is installed with --no-compile is mostly never imported. The rest must be compiled only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-interop peers chaos chaos-short lint docs bench clean
.PHONY: test-secured test-connectors
.PHONY: test-nodes test-cluster test-cluster-jars test-cluster-default test-cluster-resource-aware

run: $(VENV)/.txstorm
	@$(BIN)/txstorm run examples/durable_wordcount.py --workers $(WORKERS) -o input='$(INPUT)' $(ARGS)

test: $(VENV)/.extra-test $(VENV)/.txstorm
	$(BIN)/pytest -q -n 4 --dist worksteal -m 'not large'

# Needs a JDK and Maven. ARGS go to pytest, as in ARGS='-k 2.4.0'.
test-interop: $(VENV)/.extra-test $(VENV)/.txstorm peers
	tests/interop/isolated.sh $(BIN)/pytest -q tests/interop $(ARGS)

peers: $(PEERS)

# Needs Java, Maven and PostgreSQL's programs. It starts its own servers.
test-connectors: $(VENV)/.extra-test $(VENV)/.txstorm
	$(BIN)/pytest -q tests/connector_servers $(ARGS)

# Needs what test-connectors does. SEED repeats a run's faults. ARGS='--only untracked' picks runs.
chaos: $(VENV)/.extra-test $(VENV)/.txstorm
	@$(CHAOS)

chaos-short: $(VENV)/.extra-test $(VENV)/.txstorm
	@$(CHAOS) --short

# Needs a JDK, Maven and ZooKeeper. The halves mostly wait, so they run side by side, each on a
# cluster of its own. Their logs are left in build/. STORM names another unpacked release.
test-cluster: $(VENV)/.extra-test $(VENV)/.txstorm
	$(BIN)/txstorm sandbox --fetch
	$(MAKE) --no-print-directory --output-sync -j2 test-cluster-default test-cluster-resource-aware
test-cluster-default: TESTS = test_checkpoints.py or test_mixed.py or test_upsets.py
test-cluster-resource-aware: TESTS = not (test_checkpoints.py or test_mixed.py or test_upsets.py)
test-cluster-resource-aware: build/interop/1.2.4/classpath
test-cluster-resource-aware: SCHEDULER = --resource-aware
# In the C locale, as under an init system, Java damages any text that is not ASCII.
test-cluster-default test-cluster-resource-aware: $(VENV)/.extra-test $(VENV)/.txstorm
	rm -rf build/$@
	LC_ALL=C $(BIN)/txstorm sandbox --config tests/storm_cluster/cluster.yaml --logs build/$@ $(SCHEDULER) \
		$(if $(STORM),--storm $(STORM)) \
		$(BIN)/pytest -q --timeout 300 tests/storm_cluster -k '$(TESTS)'

# Three nodes. Each file in tests/storm_cluster/nodes has a sandbox and a target, such as
# test-nodes-faults. test-nodes-pythons needs micromamba, unless OTHER_PYTHON names a Python 3.14.
test-nodes: $(addprefix test-nodes-,three failover faults pythons)
test-nodes-three: HOSTS = --host-config nimbus1=tests/storm_cluster/nodes/nimbus.yaml
test-nodes-failover: HOSTS = --nimbuses 2
test-nodes-pythons: export OTHER_PYTHON := $(OTHER_PYTHON)
test-nodes-pythons: $(OTHER_PYTHON) $(VENV)/wheels-3.14
test-nodes-%: $(VENV)/.extra-test $(VENV)/.txstorm
	rm -rf build/$@
	$(BIN)/txstorm sandbox --nodes 3 $(HOSTS) --logs build/$@ $(if $(STORM),--storm $(STORM)) \
		--config tests/storm_cluster/cluster.yaml --config tests/storm_cluster/nodes/cluster.yaml \
		env WHEELS=$(abspath $(VENV)/wheels-3.14) \
		$(BIN)/pytest -q --timeout 500 tests/storm_cluster/nodes/test_$*.py $(ARGS)

$(abspath $(VENV)/python3.14/bin/python3):
	micromamba create --quiet --yes --prefix $(abspath $(VENV)/python3.14) --channel conda-forge python=3.14

# pip reaches no index from a sandbox.
$(VENV)/wheels-3.14: $(VENV)/.extra-test
	$(BIN)/python -m pip freeze --exclude txstorm > $@.txt
	$(BIN)/python -m pip download --quiet --python-version 3.14 --only-binary :all: --dest $@ \
		--requirement $(VENV)/.dependencies.txt --constraint $@.txt
	@touch $@

# Needs the packages that docs/guide/secured.md names. For TLS, STORM must be 2.8.7 or later.
test-secured: $(addprefix test-secured-,kerberos digest $(if $(STORM),tls))
	$(if $(STORM),,@echo 'TLS was not tested: name an unpacked Storm 2.8.7 or later in STORM.')
test-secured-kerberos: $(VENV)/.extra-kerberos
$(VENV)/.extra-kerberos: export CFLAGS = -O0
test-secured-%: $(VENV)/.extra-test $(VENV)/.txstorm
	rm -rf build/$@
	$(BIN)/txstorm sandbox --secure $* --logs build/$@ $(if $(STORM),--storm $(STORM)) \
		--config tests/secured_cluster/cluster.yaml \
		$(BIN)/pytest -q --timeout 400 $(addprefix tests/secured_cluster/test_,$*.py topologies.py) $(ARGS)

# Downloads all that test-cluster takes from Maven. It needs no environment, so it can run early.
test-cluster-jars: build/interop/1.2.4/classpath
	mvn --batch-mode --quiet --file txstorm/cluster/sandbox/pom.xml --activate-profiles daemons \
		dependency:resolve -Dstorm.version=$(SANDBOX_STORM)

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# To search the site, serve it: python3 -m http.server --bind 127.0.0.1 --directory build/site
docs: $(VENV)/.extra-docs
	$(BIN)/python docs/tools/api.py > $(VENV)/api.md
	cp $(VENV)/api.md docs/reference/api.md
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Storm's rows need a JDK, Maven and ZooKeeper. ARGS=--help says how to pick rows. The environments
# are its own, because Twisted loads the tests' pyOpenSSL into every worker if it is installed.
bench:
	@$(MAKE) --silent VENV=$(VENV)/bench $(VENV)/bench/.extra-bench $(VENV)/bench/.txstorm \
		$(VENV)/bench/.tls-apart
	@CC=/nonexistent DIST_EXTRA_CONFIG=benchmarks/plain.cfg \
		$(MAKE) --silent VENV=$(VENV)/bench/plain $(VENV)/bench/plain/.txstorm
	@$(VENV)/bench/bin/python benchmarks/run.py $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info

build/interop/%/classpath: $(shell find tests/interop/peer -type f)
	tests/interop/peer/build.sh $* $(@D)

$(VENV)/.tools:
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --no-compile 'setuptools>=70.1' 'Cython>=3.1'
	@touch $@

# A real install, so that the checkout never holds compiled modules that hide later edits. Without
# isolation, build/ is kept and only what changed is compiled again.
$(VENV)/.txstorm: $(VENV)/.dependencies $(SOURCES)
	@echo 'Installing txstorm in $(VENV); compiling takes about a minute the first time.' >&2
	@$(INSTALL) --no-deps .
	@touch $@

$(VENV)/.dependencies: $(VENV)/.tools setup.cfg
	@$(SETTING) options install_requires > $@.txt
	@$(INSTALL) --no-compile --requirement $@.txt
	-@$(BIN)/python -m compileall -qq -x '/(tests?|Cython|pip|setuptools)/' $(VENV)/lib
	@touch $@

$(VENV)/.tls-apart: $(VENV)/.dependencies
	@$(INSTALL) --upgrade --target $(VENV)/tls pyOpenSSL service-identity trustme
	@touch $@

$(VENV)/.extra-%: $(VENV)/.dependencies
	@$(SETTING) options.extras_require $* > $@.txt
	@$(INSTALL) $(if $(filter test,$*),--no-compile) --requirement $@.txt
	@touch $@
