PYTHON ?= python3
CORES ?= all
TORCH ?= auto
BIN = .venv/bin

.PHONY: run test lint bench install

run: .venv/.installed
	$(BIN)/oncobench run --cores $(CORES)

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ROWS)

install: | $(BIN)/uv
	$(BIN)/python install.py $(TORCH)
	touch .venv/.installed

.venv/.installed: pyproject.toml uv.lock | $(BIN)/uv
	$(MAKE) --no-print-directory install

.venv/.installed-%: pyproject.toml uv.lock | $(BIN)/uv
	$(BIN)/python install.py $(TORCH) $*
	touch $@ .venv/.installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
