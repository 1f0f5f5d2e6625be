PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml $(shell find csrc -type f)

.PHONY: demo test lint clean

demo: $(VENV)/product
	$(BIN)/nnedge demo

test: $(VENV)/tests
	$(BIN)/pytest -n 2 --dist loadfile

# What mypy infers can depend on the order of a set, so the hash seed is fixed.
lint: $(VENV)/tests
	$(BIN)/pip install --quiet --editable ".[lint]"
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONHASHSEED=0 $(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/product: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/tests: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@ $(VENV)/product
