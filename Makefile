PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
# Python compiles the few modules that are used, once, which is much quicker than pip compiling all.
unexport PYTHONDONTWRITEBYTECODE
DEMO := runs/demo
LOWEST ?= .venv-lowest
NEWEST ?= .venv-newest
PYTEST := pytest -q -n auto --maxprocesses 4 --dist loadfile
EDITABLE := --config-settings editable_mode=strict --editable

# The editable install is a tree of links, which mypy and editors can follow. It has to be made
# again when a source file is added, so the stamp is named after the list of them.
SOURCES := $(shell find agents buffers core envs readers recsys training rlbuf_cli -name '*.py' | sort | cksum | cut -d' ' -f1)
INSTALLED := $(VENV)/installed-$(SOURCES)

# For the environments that are made anew at each run, which uv does in seconds from its cache.
fresh = $(PYTHON) -m venv --clear $(1) && $(1)/bin/pip install --quiet --disable-pip-version-check uv
uv = $(1)/bin/uv pip install --quiet --python $(1)
pytest = NUMBA_CACHE_DIR=$(abspath $(1))/numba $(1)/bin/$(PYTEST)

.PHONY: demo test test-slow test-lowest test-newest lint bench install docs

demo: install
	$(BIN)/rlbuf train CartPole-v1 --out $(DEMO) --overwrite
	$(BIN)/rlbuf eval $(DEMO) --episodes 100
	$(BIN)/rlbuf inspect $(DEMO)/buffer.npz

test: install
	$(BIN)/$(PYTEST)

test-slow: install
	RLBUF_SLOW_TESTS=1 $(BIN)/$(PYTEST)

# The onnx extra raises torch's bound, so training is first tested without it.
test-lowest:
	$(call fresh,$(LOWEST))
	$(PYTHON) tests/support/lowest.py bench onnx > $(LOWEST)/pins.txt
	$(call uv,$(LOWEST)) -r $(LOWEST)/pins.txt $(EDITABLE) .
	$(call pytest,$(LOWEST)) tests/agents tests/training/run tests/recsys -k 'not export' \
		--ignore tests/recsys/test_shipping.py --ignore tests/recsys/simulator/test_fair_session.py
	$(PYTHON) tests/support/lowest.py bench > $(LOWEST)/pins.txt
	$(call uv,$(LOWEST)) -r $(LOWEST)/pins.txt
	$(call pytest,$(LOWEST))

test-newest:
	$(call fresh,$(NEWEST))
	$(call uv,$(NEWEST)) $(EDITABLE) '.[dev]'
	$(call pytest,$(NEWEST))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(PIP) $(EDITABLE) '.[bench]'
	$(BIN)/python benchmarks/speed.py

docs: install
	$(BIN)/python docs/make_reference.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip
	$(PIP) $(EDITABLE) '.[dev]'
	rm -f $(VENV)/installed-*
	touch $@
