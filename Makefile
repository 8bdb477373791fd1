# A thin front to CMake and Ninja, which build in build/.

.PHONY: all demo test bench lint format clean packages python
.NOTPARALLEL:

PYTHON := PYTHONPATH=$(CURDIR)/build/python build/venv/bin/python

all: build/build.ninja
	cmake --build build

demo: build/build.ninja
	cmake --build build --target frit_demo
	build/bin/frit_demo

python: build/with-python
	cmake --build build --target frit_native

test: build/with-python all
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(shell nproc)
	$(PYTHON) -m pytest

bench: python
	cmake --build build --target frit_bench
	build/bin/frit_bench
	$(PYTHON) tools/bench/compare.py $(WORKLOADS)
	$(PYTHON) tools/bench/overhead.py

lint: build/with-python
	cmake --build build --target build.ninja
	tools/lint.sh check

format:
	tools/lint.sh format

clean:
	rm -rf build

packages:
	@tools/install_packages.sh

build/build.ninja: | packages
	cmake -S . -B build -G Ninja

# Adds the Python package to the build, for an environment that has PyTorch and pytest.
build/with-python: tools/make_venv.sh tests/python/requirements.txt | build/build.ninja
	tools/make_venv.sh build/venv
	cmake -B build -DFRIT_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/build/venv/bin/python
	touch $@
