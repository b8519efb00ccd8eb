# Every target but gpu-check and gpu-kit makes the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA_EXTRA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA[A-Z ]* Version: (12|13).*/cuda\1/p')
# Without a GPU, CuPy's bare wheel is enough to check signatures and compile kernels.
CUPY_EXTRA := $(or $(CUDA_EXTRA),nvrtc)
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
# Many tests start a Python, and each would spend a second on compiling gpukm.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs bench gpu-check gpu-kit mutate

demo: $(VENV)/.has-demo
	$(BIN)/gpukm demo

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow"

test-slow: $(VENV)/.has-test-slow
	$(BIN)/pytest -q -n 2 -m slow

lint: $(VENV)/.has-lint
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/python -m docs.scripts.reference
	rm -rf build/site
	$(BIN)/sphinx-build -q --fail-on-warning --conf-dir docs . build/site
	@echo "Open build/site/index.html"

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench

mutate: $(VENV)/.has-test
	$(BIN)/python -m tests.mutate

gpu-check:
	$(GPU_PYTHON) -m tests.gpu_check $(if $(REPORT),--report="$(REPORT)") $(STEPS)

gpu-kit:
	$(GPU_PYTHON) -m tests.gpu_check.kit $(if $(KIT_PYTHON),--python-version=$(KIT_PYTHON))

EXTRAS_demo := $(CUDA_EXTRA)
EXTRAS_test := test,$(CUPY_EXTRA)
EXTRAS_test-slow := test,test-slow,$(CUPY_EXTRA)
EXTRAS_lint := lint,test
EXTRAS_docs := docs
EXTRAS_bench := bench,$(CUPY_EXTRA)

$(BIN)/python:
	@echo "Making a Python environment in $(VENV) ..."
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml CMakeLists.txt $(wildcard kernels/cpu/* kernels/cpu/*/*) | $(BIN)/python
	@echo "Installing gpukm and compiling its CPU kernels, which takes a few minutes ..."
	@GPUKM_BUILD=native $(BIN)/pip install -q -e .
	@touch $@

# The name means the gpukm that was just built, so pip adds the extras and compiles nothing.
$(VENV)/.has-%: $(VENV)/.built
	@echo "Installing what 'make $*' needs ..."
	@$(BIN)/pip install -q "gpukm$(if $(EXTRAS_$*),[$(EXTRAS_$*)])"
	@touch $@
