PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Tests spend much of their time waiting, so three keep two cores busy.
PYTEST := pytest --numprocesses 3 --dist worksteal
SUITE := tests/chart tests/docs tests/integration tests/unit

.PHONY: install demo sandbox kind test test-scale test-unit coverage lint format test-packaging test-image test-upgrade test-oldest chaos fuzz bench schema pins clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Holdfast needs Python 3.11 or newer: set PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	$(BIN)/python -m compileall -q cli libs services
	@touch $@

demo: install
	$(BIN)/holdfast demo

sandbox: install
	$(BIN)/holdfast sandbox

# Needs docker, kind, kubectl and helm. ARGS go to helm.
kind:
	tools/kind.sh $(ARGS)

# Chaos runs alone: on cores that are busy with other tests, no replica keeps its short Lease.
test: lint
	$(BIN)/$(PYTEST) $(SUITE)
	$(BIN)/pytest tests/chaos

test-scale: install
	$(BIN)/pytest -m scale tests/integration

# Needs no cluster, no downloaded program and no network.
test-unit: install
	$(BIN)/pytest tests/unit

# ARGS chooses other tests. The report is made even if some of them fail.
coverage: install
	rm -rf dist/coverage dist/coverage-data
	MEASURE_SERVICES=1 PYTHONPATH=$(CURDIR)/tests/support/measured \
		$(BIN)/coverage run -m $(PYTEST) $(or $(ARGS),$(SUITE)); status=$$?; \
		$(BIN)/coverage combine --quiet && $(BIN)/coverage report && $(BIN)/coverage html && exit $$status

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only --quiet --select I,F401
	$(BIN)/ruff format

# Installs a wheel and a git URL into new environments, and runs the demo from each.
test-packaging: install
	$(BIN)/pytest tests/packaging

# Needs root, and Debian's buildah, bubblewrap and debootstrap. BASES=real pulls the Dockerfile's
# base images, in place of making stand-ins for them.
test-image: install
	BASES=$(BASES) $(BIN)/pytest tests/image $(ARGS)

# Needs git's history, from which it runs each earlier release.
test-upgrade: install
	$(BIN)/pytest tests/compatibility

test-oldest: install
	assets=$$($(BIN)/python -m tests.compatibility.oldest) && \
		KUBEBUILDER_ASSETS=$$assets $(BIN)/$(PYTEST) $(or $(ARGS),tests/chart tests/integration)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m tests.benchmarks $(ARGS)

schema: install
	$(BIN)/python tools/values_schema.py > charts/holdfast/values.schema.json

pins:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[sandbox,dev,fuzz,bench]'
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable; } > constraints.new
	mv constraints.new constraints.txt

clean:
	rm -rf .venv dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
