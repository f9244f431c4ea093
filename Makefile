# `make run` crawls the demo site; `make run URL=https://example.org FLAGS="--max-pages 200"`
# crawls that. `make bench WHAT=fetch` runs one benchmark.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MESOS := build/mesos

.PHONY: run lab demo test test-long test-mesos mesos-demo lint bench setup pins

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

test-long: setup build/verdaccio/installed
	$(BIN)/python -m pytest -n 3 --dist worksteal -m long $(FLAGS)

# The npm registry server that `rake` is tested against.
build/verdaccio/installed:
	@scripts/install-programs npm
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts --loglevel error verdaccio@6.2.1
	@touch $@

test-mesos: setup $(MESOS)/python2.txt
	MESOS_PREFIX=$(MESOS) $(BIN)/python -m pytest -n 2 --dist worksteal tests/clusters/mesos $(FLAGS)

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

bench: setup build/peers/installed
	@scripts/install-programs nginx wget2 python3-doc
	$(BIN)/python -m benchmarks $(WHAT)

build/peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --quiet --disable-pip-version-check -r $<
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
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	@touch $@

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.txt
