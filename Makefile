PYTHON ?= python3
VENV ?= .venv
REAL_DATA ?= ../shared/data
BIN := $(VENV)/bin
USABLE := $(VENV)/.usable
READY := $(VENV)/.ready
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo install test test-lowest test-slow test-deploy drill bench real-data gate lint stubs tables

demo: $(USABLE)
	$(BIN)/coward demo $(ARGS)

install: $(READY)

test: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

# The wire, under the lowest grpcio and protobuf that pyproject.toml declares.
test-lowest: $(READY)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(VENV)/lowest \
		$$(sed -nE 's/^ *"((grpcio|protobuf)[a-z-]*)>=([0-9.]+),.*/\1==\3/p' pyproject.toml)
	PYTHONPATH=$(abspath $(VENV))/lowest $(BIN)/pytest --numprocesses 3 \
		tests/proto tests/client/test_joining.py tests/server/transport/test_compact_updates.py \
		tests/server/storage/test_upgrades.py

test-slow: $(READY)
	$(BIN)/pytest -m slow -s $(ARGS)

test-deploy: $(READY)
	$(BIN)/pytest -m docker $(ARGS)

drill: $(READY)
	$(BIN)/pytest -m drill -s $(ARGS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

real-data: $(READY)
	$(BIN)/python -m coward_lab.real_data $(REAL_DATA) data
	$(BIN)/hf download timm/resnet18.a1_in1k model.safetensors --local-dir data/resnet18

gate: real-data
	$(BIN)/python -m coward_lab.gate experiments data

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(READY)
	$(BIN)/python proto/generate.py

tables: $(READY)
	$(BIN)/python -m coward_lab.report.manual docs/paper.md docs/privacy.md docs/results.md docs/scoreboard.md

# The product alone, for the demo.
$(USABLE): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Coward needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Installing into $(VENV). The first time takes a few minutes."
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

# With its extras and the development tools.
$(READY): $(USABLE)
	$(INSTALL) '.[dev]'
	touch $@
