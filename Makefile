# Each target sets up .venv first. PYTHON must be 3.11, 3.12 or 3.13.
PYTHON ?= python3
# It only creates .venv. launch/slurm.sh would take it for the interpreter that has dpfair.
unexport PYTHON
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.installed
	$(BIN)/python -m dpfair.train dataset=compas optimizer=dpsgd

test: $(VENV)/.developing
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.developing
	$(BIN)/python -m benchmarks

# Development uses one torch, although the package accepts more.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
