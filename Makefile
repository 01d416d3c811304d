PYTHON ?= python3
BIN := .venv/bin
STOCK := .venv/pennylane-qiskit
PYTEST := OMP_NUM_THREADS=1 PYTEST_ADDOPTS='-q --numprocesses auto --maxprocesses 4'
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: benchmark demo device-test docs reproduce stock-test test unit-test

demo: .venv/.base
	$(BIN)/twiqrnn fit twiqrnn/data/examples/sunspots.csv --out out/demo
	$(BIN)/twiqrnn predict out/demo/model.json twiqrnn/data/examples/sunspots.csv \
		--rows test --shots 4000 --out out/demo/with-shots.csv
	@echo "The picture is out/demo/forecast.png."

reproduce: .venv/.baselines
	for name in paper_cosine paper_stochastic paper_spin paper_distinct unknown_warp; do \
		$(BIN)/twiqrnn run configs/$$name.yaml --out out/$$name || exit; \
	done

test: unit-test device-test stock-test

unit-test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(PYTEST) $(BIN)/pytest

# pennylane-qiskit pins an older Qiskit, so it is tested in an environment of its own.
stock-test: $(STOCK)/.ready
	$(PYTEST) $(STOCK)/bin/pytest -m "not hardware" tests/circuits tests/stored \
		tests/devices/test_compilation.py tests/devices/test_conditions.py \
		tests/devices/test_dynamic_circuits.py tests/devices/test_random_circuits.py \
		tests/devices/test_fake_backends.py tests/devices/test_pennylane_qiskit.py

benchmark: .venv/.bench
	$(BIN)/python -m benchmarks

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Some of its tolerances are within shot noise at 20,000 shots.
device-test: .venv/.dev
	for shots in None 100000; do \
		PATH=$(BIN):$$PATH pl-device-test --device twiqrnn.aer --shots $$shots \
			--device-kwargs seed=0 -q --disable-warnings -p no:cacheprovider || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(STOCK)/.ready: pyproject.toml constraints.txt | $(BIN)/python
	$(PYTHON) -m venv $(STOCK)
	grep -v ^qiskit constraints.txt > $(STOCK)/constraints.txt
	$(STOCK)/bin/python -m pip install --quiet --constraint $(STOCK)/constraints.txt \
		--editable ".[pennylane-qiskit]" hypothesis pytest pytest-xdist
	touch $@

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
