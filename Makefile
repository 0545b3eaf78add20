PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Recipes read these from the environment, so that any path reaches lonas as it was typed.
export DATASET SEED
DATA_FLAGS := $(if $(DATASET),--dataset "$$DATASET") $(if $(SEED),--seed "$$SEED")
# With neither variable, lonas takes the latest run.
RUN := $(if $(DATASET)$(SEED),"$$($(BIN)/lonas folder $(DATA_FLAGS))")
ON_ONE_THREAD := OMP_NUM_THREADS=1
IN_PARALLEL := --numprocesses 2 --dist worksteal

.PHONY: search fit resume retrain test test-lowest lint bench gpu-check install

search fit: $(INSTALLED)
	@$(BIN)/lonas $@ $(DATA_FLAGS) $(ARGS)

resume retrain: $(INSTALLED)
	@$(BIN)/lonas $@ $(RUN) $(ARGS)

test: $(INSTALLED)
	$(ON_ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL) $(ARGS)

# Each requirement with a lower bound is installed at exactly that.
test-lowest:
	$(PYTHON) -m venv $(VENV)-lowest
	sed -n '/^dependencies/,/^dev =/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' > $(VENV)-lowest/bounds.txt
	$(VENV)-lowest/bin/pip install --constraint $(VENV)-lowest/bounds.txt --editable '.[dev,onnx,ray,teacher,tflite]'
	$(ON_ONE_THREAD) $(VENV)-lowest/bin/pytest $(IN_PARALLEL) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m experiments.bench $(ARGS)

gpu-check: $(INSTALLED)
	$(BIN)/python -m experiments.gpu_check $(ARGS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable '.[dev,onnx,ray,teacher,tflite]'
	touch $@
