# Each target makes .venv and installs what it needs. PYTHON chooses the interpreter.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
AVALANCHE := .venv-avalanche

.DEFAULT_GOAL := demo
.PHONY: install test lint unit notebook-test avalanche speed gpu-check

install: $(INSTALLED)

# A .venv of another Python than the one that was asked for is made again.
VERSION = import sys; print(sys.version, sys.base_prefix)
ifneq ($(origin PYTHON),file)
ifneq ($(shell $(PYTHON) -c "$(VERSION)"),$(shell $(BIN)/python -c "$(VERSION)" 2> /dev/null))
.PHONY: $(INSTALLED)
NEW_VENV = $(PYTHON) -m venv --clear $(VENV)
endif
endif

$(INSTALLED): pyproject.toml
	$(NEW_VENV)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

test: lint unit notebook-test book

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(INSTALLED)
	$(BIN)/python -m pytest -q

notebook-test: $(INSTALLED)
	CLNB_SMOKE=1 CLNB_DEVICE=cpu $(BIN)/python -m pytest -q --nbval-lax --nbval-current-env \
		--nbval-cell-timeout=600 notebooks

# Avalanche's many dependencies stay out of .venv. It borrows .venv's PyTorch, so that both sides
# of the comparison run the same build.
avalanche: $(AVALANCHE)/.installed

$(AVALANCHE)/.installed: $(INSTALLED)
	$(BIN)/python -m venv $(AVALANCHE)
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$($(AVALANCHE)/bin/python -c 'import site; print(site.getsitepackages()[0])')/clnb.pth"
	$(AVALANCHE)/bin/python -m pip install --quiet avalanche-lib==0.6.0
	touch $@

SPEED = mkdir -p runs && $(BIN)/papermill notebooks/66_speed.ipynb runs/speed.ipynb -p measure True \
	-r avalanche $(AVALANCHE)/bin/python -r results_dir book/results

speed: avalanche
	$(SPEED) -r device cpu

gpu-check: avalanche
	$(BIN)/python -c "import clnb.runtime as r; r.Runtime.choose('cuda')" 2>/dev/null \
		|| { echo "make gpu-check needs a CUDA device, and PyTorch finds none." >&2; exit 2; }
	$(BIN)/python -m pytest -q -m gpu
	$(SPEED) -r device cuda

include book.mk slurm.mk
