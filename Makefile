# Needs Python 3.15 or later, git and make. Installs into .venv, with a copy of uv in .tools.
PYTHON ?= python3
PYTEST_ARGS ?= -n auto

UV := .tools/bin/uv
BIN := .venv/bin
SOURCES := kernel/src $(wildcard plugins/*/src plugins/*/*/src contrib/*/src)
# Where scripts/install-test-tools.sh puts the programs that it takes from conda-forge.
TEST_TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/allbeads-test-tools
SYNC := $(UV) sync --quiet --inexact --all-packages --all-extras --compile-bytecode

.PHONY: demo install test test-tools lint site bench pictures

demo: install
	@$(BIN)/ab demo

# uv does not compile editable installs, so the workspace's packages need compileall.
install: | .venv $(UV)
	$(SYNC) $(addprefix --group ,$(DEPENDENCY_GROUP))
	@$(BIN)/python -m compileall -q $(SOURCES)

test: export PATH := $(TEST_TOOLS)/node/bin:$(PATH):$(TEST_TOOLS)/beads/bin
test:
	@$(MAKE) --no-print-directory install DEPENDENCY_GROUP=test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

test-tools:
	scripts/install-test-tools.sh

site:
	@$(MAKE) --no-print-directory install DEPENDENCY_GROUP=site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint:
	@$(MAKE) --no-print-directory install DEPENDENCY_GROUP=lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict $(SOURCES) hatch_build.py scripts/release.py scripts/site_pages.py
	$(BIN)/mypy --strict --platform darwin --cache-dir .mypy_cache/darwin $(SOURCES)
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

# Needs Chromium.
pictures:
	@$(MAKE) --no-print-directory install DEPENDENCY_GROUP=test
	$(BIN)/python -m scripts.pictures docs/pictures

.venv: | $(UV)
	$(UV) venv --quiet --python .tools/bin/python .venv

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("AllBeads requires Python 3.15 or later. Select the interpreter with: make PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .tools
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv
