PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/ready
	$(BIN)/python train.py -m model=gan dataset=blobs lr.ratio=2:3

test: .venv/ready
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
