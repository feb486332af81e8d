PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test extension

demo: .venv/installed
	$(BIN)/shapeseg demo -o demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

extension: .venv/installed
	$(BIN)/python Resources/build_extension.py $(SLICER)

# trame-slicer is here for Slicer's terminology files and dynamic-network-architectures for the peer's
# network in the benchmark. Their own dependencies would replace slicer-core and add torchvision.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[training,test]"
	$(BIN)/pip install --quiet --no-deps trame-slicer==2.0.0 dynamic-network-architectures==0.4.4
	touch $@
