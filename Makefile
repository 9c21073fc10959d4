PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv

.PHONY: setup demo test test-full lint lock bench results docs

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lfd needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(UV) || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.txt
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/lfd verify --algo=td3 --env=Hopper-v5 --training_steps=5000 --eval_interval=2500 --kills=4

test: setup
	$(BIN)/pytest -q -n 2

test-full: setup
	$(BIN)/pytest -q -n 2 -m "full or not full"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lock:
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate requirements-dev.in -o requirements.txt
