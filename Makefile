PYTHON ?= python3
CORES ?= all
BIN = .venv/bin

.PHONY: run test lint bench

run: .venv/.installed
	$(BIN)/oncobench run --cores $(CORES)

test: .venv/.installed
	$(BIN)/pytest

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

bench: .venv/.installed
	$(BIN)/python -m benchmarks $(ROWS)

.venv/.installed: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@
