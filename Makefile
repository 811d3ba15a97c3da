# Not yet 3.15, for which h5py has no build.
PYTHON ?= python$(shell cat .python-version)
# For `make device`: cuda or tpu. Left empty, it uses the JAX that is installed.
ACCELERATOR ?=
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs device

demo: $(VENV)/.base
	$(BIN)/gcl-dyn run drift --out results/demo --overwrite
	@echo "The figure is results/demo/value.png"

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

device: $(VENV)/.device$(ACCELERATOR)
	$(BIN)/python -m benchmarks device operator targets sweeps $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Each stamp stands for one set of extras, and is renewed when the dependencies change.
$(VENV)/.base: EXTRAS :=
$(VENV)/.test: EXTRAS := [test]
$(VENV)/.lint: EXTRAS := [test,lint]
$(VENV)/.docs: EXTRAS := [docs]
$(VENV)/.device: EXTRAS := [benchmark]
$(VENV)/.devicecuda: EXTRAS := [benchmark,cuda]
$(VENV)/.devicetpu: EXTRAS := [tpu]
$(addprefix $(VENV)/.,base test lint docs device devicecuda devicetpu): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@
