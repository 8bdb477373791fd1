# A thin front to CMake and Ninja, which build in build/.

.PHONY: all demo test bench lint format clean packages
.NOTPARALLEL:

all: build/build.ninja
	cmake --build build

demo: build/build.ninja
	cmake --build build --target frit_demo
	build/bin/frit_demo

test: all
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(shell nproc)

bench: build/build.ninja
	cmake --build build --target frit_bench
	build/bin/frit_bench

lint: build/build.ninja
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
