PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements-dev.lock

.PHONY: quickstart test lint install lock schema test-lowest

quickstart: install
	$(BIN)/recgym run quickstart --out out

# Two processes with a thread each: more would only wait for each other on two cores.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

schema: install
	$(BIN)/recgym recipes schema > docs/scenario.schema.json

install: .venv/installed

.venv/installed: pyproject.toml $(LOCK)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint $(LOCK) --editable ".[dev]"
	touch $@

# The newest releases, but the torch that the figures in docs/ were measured with. Its GPU packages
# differ by platform and build, so they are left out.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet torch==2.13.0 --editable ".[dev]"
	.venv-lock/bin/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' \
		| sed 's/+.*//' > $(LOCK)

# The tests, with each dependency at its lower bound. Those releases need PYTHON to be 3.11.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -nE 's/^    "(.+)>=(.+)",$$/\1==\2/p' pyproject.toml > .venv-lowest/bounds.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/bounds.txt --editable ".[dev]"
	.venv-lowest/bin/pytest
