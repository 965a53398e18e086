# Needs Python 3.11 or later and Java 17 or later. Everything else is installed into .venv on first use.

PYTHON ?= python3
SCALE ?= 1
ARGS ?=
SPARKS ?= 3.5 4.0 4.1 4.2 4.3
LAKE_SPARKS ?= 4.1 3.5
FRAGMENTS ?= build/tpch-fragments-$(SCALE)

BIN := .venv/bin
INSTALLED := .venv/installed
TREE := build/mypy/stoker
GPU_STUBS := build/gpu-stubs

.PHONY: tpch test test-long test-versions test-lakehouse test-gpu golden lint install

tpch: $(INSTALLED)
	$(BIN)/python -m stoker tpch --scale $(SCALE) $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest $(ARGS)

test-long: $(INSTALLED)
	$(BIN)/python -m pytest -m long $(ARGS)

test-versions: $(INSTALLED)
	$(BIN)/python -m tests.spark_versions $(SPARKS) -- $(or $(ARGS),tests/functions tests/queries)

test-lakehouse: $(INSTALLED)
	$(BIN)/python -m tests.lakehouse $(LAKE_SPARKS) -- $(or $(ARGS),-m 'long or not long')

golden: $(INSTALLED)
	UPDATE_GOLDEN=1 $(BIN)/python -m pytest -n 0 -m '' -k test_plan tests/queries/test_tpch.py tests/queries/test_tpcds.py

# Without Java, the tests under Spark are skipped, and the fragments must be there already.
test-gpu: $(INSTALLED) | $(FRAGMENTS)
	$(BIN)/python -m pip install --editable '.[gpu]'
	$(BIN)/python -m pytest -m gpu tests/cudf
	$(BIN)/python -m stoker replay $(FRAGMENTS) --engine cudf --against duckdb --rounds 3 $(ARGS)

$(FRAGMENTS): | $(INSTALLED)
	$(BIN)/python -m tests.cudf.save_tpch $(SCALE) $@

lint: $(INSTALLED) $(GPU_STUBS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf $(TREE) && mkdir -p $(TREE)
	ln -s $(addprefix ../../../,$(wildcard shim/*) native rewrite tpch) $(TREE)
	$(BIN)/mypy

install: $(INSTALLED)

# Only mypy reads these, so any machine can take the Linux wheels, and none needs CUDA's libraries.
$(GPU_STUBS): | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --only-binary :all: --platform manylinux_2_28_x86_64 \
		--target $@ 'pylibcudf-cu13==26.10.*' 'rmm-cu13==26.10.*'

# An environment that uv made has no pip.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || { test -x $(BIN)/python && $(BIN)/python -m ensurepip; } || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev,tpch]'
	touch $@
