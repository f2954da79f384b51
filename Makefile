# Each target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TOOLS ?= $(abspath .venv-tools)
CHECKS := $(addprefix check-,arm windows wheel sanitizers clang macos free-threaded no-openmp release exchange)
CYTHON := $(shell find fastmlp -name '*.pyx' -o -name '*.px[di]')
SOURCES := setup.py pyproject.toml $(CYTHON) $(shell find csrc -name '*.h')

.PHONY: demo test lint docs wheel bench bench-all bench-accuracy figures clean
.PHONY: check check-source check-builds check-no-avx $(CHECKS)

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

test: $(VENV)/with-test
	$(BIN)/python -m pytest

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy

docs: $(VENV)/with-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs
	@echo "Open build/docs/index.html"

# An sdist, and from it a wheel. On Linux, auditwheel then bundles the OpenMP runtime.
wheel: $(TOOLS)/ready
	rm -rf dist
	$(TOOLS)/bin/python -m build
ifeq ($(shell uname),Linux)
	PATH="$(TOOLS)/bin:$$PATH" auditwheel repair --strip --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl
endif

# Each check works in its own folder of build/checks, so `make -j2 check` is safe. The longest come first.
check: check-source $(CHECKS)

# Idle threads that spin would take the core of the other check.
check-%: export OMP_WAIT_POLICY = passive
check-%: export OPENBLAS_NUM_THREADS = 1

check-source:
	$(MAKE) -j1 lint docs demo test

$(CHECKS): check-%: $(TOOLS)/ready
	PYTHON=$(PYTHON) TOOLS=$(TOOLS) scripts/checks/$*.sh

check-exchange: check-arm check-windows check-clang
check-builds: check-sanitizers check-clang check-free-threaded check-no-openmp

# make check-no-avx WITH=a/python/that/has/the/wheel. Its BLAS must not be held to a kernel that needs AVX.
check-no-avx:
	qemu-x86_64 -cpu Nehalem $(WITH) scripts/smoke.py "(available: baseline)"

bench: $(VENV)/with-bench
	$(BIN)/python -m bench.training

bench-all: bench
	for name in width shortcuts calls features prediction reading kernels parallel contention large explaining; do $(BIN)/python -m bench.$$name || exit; done

# make bench-accuracy TABLES=a/folder/of/csv/files
bench-accuracy: $(VENV)/with-bench-tables
	$(BIN)/python -m bench.accuracy $(TABLES)

figures: $(VENV)/with-test
	for name in capacity boundaries paths group_paths random_or_grid plots tutorial; do $(BIN)/python examples/$$name.py || exit; done

clean:
	rm -rf $(VENV) $(TOOLS) build dist *.egg-info fastmlp/_core/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(TOOLS)/ready:
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet build uv $(if $(filter Linux,$(shell uname)),'auditwheel>=6.4' patchelf)
	touch $@

$(VENV)/built: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs one extra's packages, without building the core again.
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python scripts/requirements.py $* > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@
