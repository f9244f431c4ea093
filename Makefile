# `make run` crawls the demo site; `make run URL=https://example.org FLAGS="--max-pages 200"`
# crawls that. `make bench WHAT=fetch` runs one benchmark.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MESOS := build/mesos
LOWEST ?= build/lowest
# What `make test-lowest` runs: a few minutes of tests that between them use each dependency.
LOWEST_TESTS := tests/core tests/store tests/steps/extract tests/steps/text \
	tests/steps/handling/test_page.py \
	tests/cli/test_cli.py::test_a_run_with_the_defaults_then_every_command \
	tests/cli/test_cli.py::test_progress_is_live_on_a_terminal \
	tests/cli/test_cli.py::test_a_script_needs_no_main_guard \
	tests/steps/fetch/test_responses.py tests/steps/fetch/test_robots.py \
	tests/steps/fetch/test_transports.py tests/steps/handling/test_records.py \
	tests/run/test_seeds.py tests/results/analysis/test_audit.py \
	tests/results/analysis/test_export.py tests/results/analysis/test_page_checks.py \
	tests/results/test_archives.py::test_the_package_lists_its_pages_and_indexes_all_that_they_load \
	tests/results/analysis/test_diff.py::test_a_history_shows_its_last_changes_and_gates_on_them \
	tests/results/drawing/test_output.py \
	tests/results/test_notebooks.py::test_the_widget_pauses_and_stops_a_crawl_in_jupyterlab \
	tests/control/test_queries.py \
	tests/control/test_remote.py::test_the_dashboard_has_a_crawl_tab_and_counters \
	tests/clusters/test_bucket.py::test_the_whole_folder_is_in_the_bucket \
	tests/clusters/test_dashboard.py tests/clusters/test_dask_internals.py tests/rake/test_input.py

# Installs $(2) into the environment $(1). uv is several times faster than pip, but does not read
# pip's settings, so where it cannot reach an index, pip takes over.
pip = $(1)/bin/python -m pip install --quiet --disable-pip-version-check
install = $(pip) uv && $(1)/bin/uv pip install --quiet --python $(1)/bin/python \
	$(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode) $(2) || $(pip) $(2)

.PHONY: run lab demo test test-long test-lowest test-mesos test-network mesos-demo lint bench setup pins

# The URL reaches the shell as a variable, so that nothing in it is taken for syntax.
run: export START := $(value URL)
run: setup
ifdef URL
	@$(BIN)/python -m pipeline run "$$START" $(FLAGS)
else
	@$(BIN)/python scripts/demo.py crawl $(FLAGS)
endif

lab: setup
	$(BIN)/python -m jupyterlab --ip 127.0.0.1 --LabApp.default_url=/lab/tree/notebooks \
		--LabApp.news_url= --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate \
		$$(test "$$(id -u)" != 0 || echo --allow-root) $(FLAGS)

demo:
	@$(PYTHON) scripts/demo.py serve

test: setup build/verdaccio/installed
	@scripts/install-programs pdfimages nginx python3-doc full-chromium
	$(BIN)/python -m pytest -n 3 --dist worksteal -m 'not long' $(FLAGS)

test-long: setup build/verdaccio/installed build/pywb/installed
	$(BIN)/python -m pytest -n 3 --dist worksteal -m long $(FLAGS)

test-lowest: $(LOWEST)/installed
	@$(LOWEST)/bin/python -m compileall -q pipeline
	@scripts/install-programs chromium dot
	$(LOWEST)/bin/python -m pytest -n 3 --dist worksteal $(LOWEST_TESTS) $(FLAGS)

# The oldest release that pyproject.toml allows of each dependency, with the pinned test tools.
$(LOWEST)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check uv
	grep -E '^(flask|hypothesis|moto|py-partiql-parser|pytest|trustme)' requirements.txt \
		> $(LOWEST)/tools.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --compile-bytecode \
		--resolution lowest-direct -r pyproject.toml -r $(LOWEST)/tools.txt -e .
	@touch $@

# The npm registry server that `rake` is tested against.
build/verdaccio/installed:
	@scripts/install-programs npm
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts --loglevel error verdaccio@6.2.1
	@touch $@

# The replay server that archives are tested against.
build/pywb/installed:
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D),pywb==2.10.0 'setuptools<81')
	@touch $@

test-mesos: setup $(MESOS)/python2.txt
	MESOS_PREFIX=$(MESOS) $(BIN)/python -m pytest -n 2 --dist worksteal tests/clusters/mesos $(FLAGS)

# Needs root, for its network namespaces.
test-network: setup build/seaweedfs/bin/weed
	@scripts/install-programs ip
	PATH=$$PATH:/usr/sbin WEED=$(CURDIR)/build/seaweedfs/bin/weed \
		$(BIN)/python -m pytest -n 2 --dist worksteal tests/clusters/network $(FLAGS)

build/seaweedfs/bin/weed:
	$$(command -v micromamba || echo conda) create --quiet --yes --prefix $(CURDIR)/build/seaweedfs \
		--override-channels --channel conda-forge seaweedfs=4.18

mesos-demo: setup $(MESOS)/python2.txt
	@$(BIN)/python scripts/mesos/demo.py $(MESOS) $(FLAGS)

$(MESOS)/python2.txt: scripts/mesos/install.py
	@test "$$(uname -sm)" = "Linux x86_64" || { echo "This Mesos needs Linux on x86-64."; exit 1; }
	@scripts/install-programs cc nm libsasl2
	$(PYTHON) $< $(MESOS) $(if $(PYTHON2),--python2 $(PYTHON2))

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup build/peers/installed build/spider-rs/installed
	@scripts/install-programs nginx wget2 python3-doc
	$(BIN)/python -m benchmarks $(WHAT)

build/peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv build/peers
	$(call install,$(@D),-r $<)
	@touch $@

build/spider-rs/installed:
	@scripts/install-programs npm
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts --loglevel error \
		@spider-rs/spider-rs@0.0.157 @spider-rs/spider-rs-linux-x64-gnu@0.0.157
	@touch $@

# Where Python is told to write no bytecode, each process would compile the package anew.
setup: $(VENV)/installed
	@$(BIN)/python -m compileall -q pipeline
	@scripts/install-programs chromium dot

$(VENV)/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
		"Wavecrawl needs Python 3.11 or later; name one, as in: make run PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-programs venv
	$(PYTHON) -m venv $(VENV)
	$(call install,$(VENV),-r requirements.txt -e .)
	@touch $@

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.txt
