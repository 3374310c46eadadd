PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint other-systems benchmark screenshots lock

demo: $(VENV)/installed
	$(BIN)/ctxtop demo

test: lint
	$(BIN)/pytest -q --numprocesses auto --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only Linux is run. This at least finds calls that the other systems lack.
other-systems: $(VENV)/installed
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/run.py

screenshots: $(VENV)/installed
	$(BIN)/python screenshots/make.py

lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(VENV)/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@
