# A thin front to CMake and Ninja, which build in build/.

.PHONY: all demo test test-address test-thread test-arm bench time-ops wheel gpu-kernels gpu-bundle lint format clean packages python
.NOTPARALLEL:

PYTHON := PYTHONPATH=$(CURDIR)/build/python:$(CURDIR)/tools build/venv/bin/python
BENCH := $(subst PYTHONPATH=,PYTHONPATH=$(CURDIR)/build/peers:,$(PYTHON))
WHEEL_TOOLS := PATH="$(CURDIR)/build/wheel/venv/bin:$$PATH"

all: build/with-onnx
	cmake --build build

demo: build/build.ninja
	@tools/dev/install_packages.sh
	cmake --build build --target frit_demo
	build/bin/frit_demo

python: build/with-python
	cmake --build build --target frit_native

test: build/with-python build/with-mpi all
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(shell nproc)
	$(PYTHON) -m pytest

test-address: SANITIZE := address,undefined
test-thread: SANITIZE := thread
# LLVM's headers would poison memory that its uninstrumented libraries then use. The tests of
# other instruction sets differ only in generated code, and the simulator needs ASan's hooks itself.
test-address test-thread: test-%: packages
	tools/dev/install_packages.sh clang-22 libclang-rt-22-dev
	CC=clang-22 CXX=clang++-22 cmake -S . -B build/$* -G Ninja -DFRIT_SANITIZE=$(SANITIZE) \
	  -DFRIT_BUILD_BENCHMARKS=OFF
	cmake --build build/$*
	ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1 \
	  TSAN_OPTIONS=allocator_may_return_null=1 \
	  ctest --test-dir build/$* --output-on-failure --no-tests=error --parallel $(shell nproc) \
	  --exclude-regex x86-64 --label-exclude cuda

test-arm:
	tools/dev/test_arm.sh

bench: python build/with-peers
	cmake --build build --target frit_bench chat
	$(if $(WORKLOADS)$(PEERS),,build/bin/frit_bench)
	$(if $(WORKLOADS)$(PEERS),,$(PYTHON) tools/bench/overhead.py)
	$(BENCH) -m bench.peers $(WORKLOADS) $(if $(PEERS),--peers $(PEERS))
	$(if $(WORKLOADS)$(PEERS),,$(BENCH) -m bench.compare_chat)
	$(if $(WORKLOADS)$(PEERS),,$(BENCH) -m bench.compare_onnx)

time-ops: python
	rm -f build/opinfo_timing.jsonl
	$(PYTHON) -m conformance.opinfo.timing --results build/opinfo_timing.jsonl

# auditwheel copies in the libraries that a Linux system may lack, under names of their own.
wheel: build/wheel/with-tools
	rm -rf build/wheel/plain build/dist
	$(WHEEL_TOOLS) pip wheel --disable-pip-version-check --no-deps --no-build-isolation \
	  --config-settings build-dir=build/wheel/cmake --wheel-dir build/wheel/plain .
	$(WHEEL_TOOLS) auditwheel repair --wheel-dir build/dist build/wheel/plain/*.whl

gpu-kernels: build/with-python all build/fragments_check
	build/fragments_check
	$(PYTHON) -m gpu.check_kernels build

gpu-bundle: build/with-python all
	$(PYTHON) -m gpu.pack build

lint: build/with-python build/with-mpi
	cmake --build build --target build.ninja
	tools/dev/lint.sh check

format:
	tools/dev/lint.sh format

clean:
	rm -rf build

packages:
	@tools/dev/install_packages.sh libonnx-dev libprotobuf-dev protobuf-compiler

# The demo does without ONNX.
build/build.ninja:
	@tools/dev/install_packages.sh
	cmake -S . -B build -G Ninja -DFRIT_BUILD_ONNX=OFF

build/with-onnx: | build/build.ninja packages
	cmake -B build -DFRIT_BUILD_ONNX=ON
	touch $@

# Open MPI is loaded at run time, so only the tests need it.
build/with-mpi: | build/build.ninja
	tools/dev/install_packages.sh openmpi-bin
	cmake -B build
	touch $@

# Adds the Python package to the build, for an environment that has PyTorch and pytest.
build/with-python: tools/dev/make_venv.sh tests/python/requirements.txt | build/with-onnx
	tools/dev/make_venv.sh build/venv
	cmake -B build -DFRIT_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/build/venv/bin/python
	touch $@

build/wheel/with-tools: tools/dev/wheel_requirements.txt | packages
	python3 -m venv --clear build/wheel/venv
	$(WHEEL_TOOLS) pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# The peers go in a folder of their own, which only the benchmarks look in.
build/with-peers: tools/bench/requirements.txt | build/with-python
	rm -rf build/peers
	build/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
	  --no-deps --target build/peers --requirement $<
	touch $@

# CuTe comes from NVIDIA's CUTLASS, and CUDA's headers with PyTorch.
build/fragments_check: tests/cuda/toolkit/fragments_check.cpp tests/cuda/simulator/fragments.h | build/with-python
	build/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
	  --no-deps --upgrade --target build/cutlass nvidia-cutlass==4.2.0.0
	cuda=$$(echo build/venv/lib/*/site-packages/nvidia/cu*/include/cccl); \
	  $(CXX) -std=c++20 -isystem build/cutlass/cutlass_library/source/include \
	  -isystem $$cuda -isystem $$cuda/.. $< -o $@
