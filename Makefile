PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint install install-dev java

demo: install
	"$(BIN)/groupcheck" demo

test: install-dev
	"$(BIN)/pytest"

lint: install-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: java $(VENV)/.installed
install-dev: java $(VENV)/.installed-dev

java:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "groupcheck needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -I jobs/groupcheck/java.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install -c constraints.txt -e '.[airflow,encoder,dev]'
	touch $@ $(VENV)/.installed
