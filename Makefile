PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test lint install

quickstart: install
	$(BIN)/recgym run quickstart --out out

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# The torch release that the figures in docs/ were measured with.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[dev]"
	touch $@
