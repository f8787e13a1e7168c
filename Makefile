PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CLUSTER := build/cluster
HADOOP := 3.5.0

# Each stamp has its own log, such as .venv/installed-dev.log.
INSTALL = INSTALL_LOG="$(VENV)/$(patsubst .%,%,$(@F)).log" scripts/install python
# DEVICE=cpu takes torch's CPU build. An environment that has it keeps it, also when the versions change.
CPU_TORCH := $(if $(filter cpu,$(DEVICE))$(wildcard $(VENV)/.installed-cpu-torch),$(VENV)/.installed-cpu-torch)

.PHONY: demo airflow test test-slow test-hdfs test-cluster cluster bench lint install install-dev java

demo: install
	@"$(BIN)/groupcheck" demo

airflow: install-dev
	"$(BIN)/groupcheck" airflow

test: install-dev
	"$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: install-dev
	"$(BIN)/pytest" -m slow

test-hdfs: install-dev $(CLUSTER)/.hadoop
	"$(BIN)/pytest" -m cluster tests/cluster/test_hdfs.py

test-cluster: install-dev $(CLUSTER)/.hadoop $(CLUSTER)/.s3
	"$(BIN)/pytest" -m cluster tests/cluster

cluster: install-dev $(CLUSTER)/.hadoop $(CLUSTER)/.s3
	"$(BIN)/python" tests/hadoop_cluster.py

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
	@echo "Creating $(VENV)"
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-cpu-torch: constraints.txt | $(VENV)/pyvenv.cfg
	@$(INSTALL) --no-deps --index-url https://download.pytorch.org/whl/cpu torch
	@touch $@

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg $(CPU_TORCH)
	@$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg $(CPU_TORCH)
	@$(INSTALL) -e '.[airflow,postgres,encoder,dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml constraints.txt | $(VENV)/.installed-dev
	@$(INSTALL) -e '.[bench]'
	@touch $@

$(CLUSTER)/.hadoop:
	scripts/install jars $(CLUSTER)/hadoop org.apache.hadoop:hadoop-client-minicluster:$(HADOOP) \
		org.apache.hadoop:hadoop-distcp:$(HADOOP) org.bouncycastle:bcprov-jdk18on:1.82 org.bouncycastle:bcpkix-jdk18on:1.82 \
		org.bouncycastle:bcutil-jdk18on:1.82
	touch $@

$(CLUSTER)/.s3:
	scripts/install jars $(CLUSTER)/s3a org.apache.hadoop:hadoop-aws:$(HADOOP) software.amazon.awssdk:bundle:2.35.4 \
		software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1 org.apache.spark:spark-hadoop-cloud_2.13:4.3.0
	micromamba create --yes --quiet --prefix $(abspath $(CLUSTER))/minio --channel conda-forge minio-server
	touch $@
