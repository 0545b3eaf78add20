PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EVERYTHING := dev,onnx,pretrained,ray,teacher,tflite
INSTALLED := $(VENV)/.with-$(EVERYTHING)

# Ray and LiteRT have no wheels for some systems, so a command installs only the extras that its flags call for.
mentions = $(strip $(foreach word,$(1),$(findstring $(word),$(ARGS))))
ASKED_FOR := $(if $(call mentions,--ray),ray) $(if $(call mentions,--teacher),teacher)
ASKED_FOR += $(call mentions,onnx tflite pretrained)
FOR_A_BOARD := $(call mentions,--max-flash --max-ram --target --c-header --example tflite)
FIT_FORMATS := $(if $(call mentions,--config),onnx tflite,$(if $(FOR_A_BOARD),tflite,onnx))
with = $(VENV)/.with-lonas $(foreach extra,$(sort $(1)),$(VENV)/.with-$(extra))

# Recipes read these from the environment, so that any path reaches lonas as it was typed.
export DATASET SEED
DATA_FLAGS := $(if $(DATASET),--dataset "$$DATASET") $(if $(SEED),--seed "$$SEED")
# With neither variable, lonas takes the latest run.
RUN := $(if $(DATASET)$(SEED),"$$($(BIN)/lonas folder $(DATA_FLAGS))")
ON_ONE_THREAD := OMP_NUM_THREADS=1
IN_PARALLEL := --numprocesses 2 --dist worksteal

.PHONY: search fit resume retrain test test-lowest lint bench gpu-check install

search: $(call with,$(ASKED_FOR))
	@$(BIN)/lonas $@ $(DATA_FLAGS) $(ARGS)

fit: $(call with,$(ASKED_FOR) $(FIT_FORMATS) pretrained)
	@$(BIN)/lonas $@ $(DATA_FLAGS) $(ARGS)

resume retrain: $(call with,$(ASKED_FOR))
	@$(BIN)/lonas $@ $(RUN) $(ARGS)

test: $(INSTALLED)
	$(ON_ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL) $(ARGS)

# Each requirement with a lower bound is installed at exactly that.
test-lowest:
	$(PYTHON) -m venv $(VENV)-lowest
	sed -n '/^dependencies/,/^dev =/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' > $(VENV)-lowest/bounds.txt
	$(VENV)-lowest/bin/pip install --constraint $(VENV)-lowest/bounds.txt --editable '.[$(EVERYTHING)]'
	$(ON_ONE_THREAD) $(VENV)-lowest/bin/pytest $(IN_PARALLEL) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(call with,dev)
	$(BIN)/python -m experiments.bench $(ARGS)

gpu-check: $(call with,dev)
	$(BIN)/python -m experiments.gpu_check $(ARGS)

install: $(INSTALLED)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.$(if $(filter-out lonas,$*),[$*])'
	touch $@
