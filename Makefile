PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo airflow test test-slow bench lint install install-dev java

demo: install
	"$(BIN)/groupcheck" demo

airflow: install-dev
	"$(BIN)/groupcheck" airflow

test: install-dev
	"$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install-dev
	"$(BIN)/pytest" -m slow

bench: install-dev $(VENV)/.installed-bench
	"$(BIN)/python" -m benchmarks $(BENCH)

lint: install-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/hadolint" Dockerfile

install: java $(VENV)/.installed
install-dev: java $(VENV)/.installed-dev

java:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "groupcheck needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -I jobs/groupcheck/spark/java.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	scripts/install python -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	scripts/install python -e '.[airflow,postgres,encoder,dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml constraints.txt | $(VENV)/.installed-dev
	scripts/install python -e '.[bench]'
	touch $@
