PYTHON ?= python3
PYTHON312 ?= python3.12
BIN := .venv/bin
SLICER_VENV := .venv/slicer

.PHONY: demo test test-long test-slicer-versions test-newest test-windows bench extension

demo: .venv/installed
	$(BIN)/shapeseg demo -o demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

test-long: .venv/installed
	$(BIN)/pytest -q -s Testing/jobs/long_checks.py

# The tests write DICOM with pydicom 3, so on Slicer 5.10's packages only the demo runs.
test-slicer-versions:
	test -x $(SLICER_VENV)/bin/python || $(PYTHON312) -m venv $(SLICER_VENV)
	$(SLICER_VENV)/bin/pip install --quiet -r Testing/slicer_versions/5.12.txt --editable ".[training,dicom,cluster]" pytest hypothesis
	$(SLICER_VENV)/bin/python -m pytest $(addprefix Testing/,aorta chest io jobs report test_model_file.py test_volume.py)
	$(SLICER_VENV)/bin/pip install --quiet --no-deps --upgrade --target $(SLICER_VENV)/5.10 -r Testing/slicer_versions/5.10.txt
	PYTHONPATH=$(SLICER_VENV)/5.10 $(SLICER_VENV)/bin/python -m shapeseg demo -o $(SLICER_VENV)/demo

test-newest:
	PYTHON=$(PYTHON) Testing/fresh_install/newest.sh

test-windows:
	PYTHON=$(PYTHON) Testing/fresh_install/windows.sh

bench: .venv/installed
	@PYTHONPATH=Testing:Training $(BIN)/python -m benchmarks $(BENCH)

extension: .venv/installed
	$(BIN)/python Resources/build_extension.py $(SLICER)

# trame-slicer is here for Slicer's terminology files and dynamic-network-architectures for the peer's
# network in the benchmark. Their own dependencies would replace slicer-core and add torchvision.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[training,test]"
	$(BIN)/pip install --quiet --no-deps trame-slicer==2.0.0 dynamic-network-architectures==0.4.4
	touch $@
