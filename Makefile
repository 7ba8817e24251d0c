PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
# The release of torch that radnet is tested with. `make run TORCH=torch` takes the newest that it allows.
TORCH ?= torch==2.15.0

.PHONY: run test lint

run: $(VENV)/.runtime
	$(BIN)/python train.py model=dnn

test: $(VENV)/.development
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install "$(TORCH)" -e .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install "$(TORCH)" -e ".[dev]"
	touch $@
