PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
DEMO := runs/demo

# The editable install is a tree of links, which mypy and editors can follow. It has to be made
# again when a source file is added, so the stamp is named after the list of them.
SOURCES := $(shell find agents buffers envs rlbuf_cli -name '*.py' | sort | cksum | cut -d' ' -f1)
INSTALLED := $(VENV)/installed-$(SOURCES)

.PHONY: demo test lint bench install docs

demo: install
	$(BIN)/rlbuf train examples.yaml --out $(DEMO) --overwrite
	$(BIN)/rlbuf eval $(DEMO) --episodes 100
	$(BIN)/rlbuf inspect $(DEMO)/buffer.npz

test: install
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(PIP) --editable '.[bench]' --config-settings editable_mode=strict
	$(BIN)/python benchmarks/speed.py

docs: install
	$(BIN)/python docs/make_reference.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip
	$(PIP) --editable '.[dev]' --config-settings editable_mode=strict
	rm -f $(VENV)/installed-*
	touch $@
