# The short way in. Each goal installs the Debian packages that it lacks. CMake does the building.

build_packages := clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools cmake ninja-build ccache gcc g++ python3 \
                  nlohmann-json3-dev libcli11-dev zlib1g-dev libminizip-dev libgtest-dev libgmock-dev \
                  libonnx-dev libprotobuf-dev protobuf-compiler
test_packages := libclang-rt-22-dev python3-venv qemu-user libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
test_packages += openmpi-bin libopenmpi-dev
test_packages += chromium graphviz fonts-dejavu-core
test_packages += gfortran nodejs gcc-arm-none-eabi picolibc-arm-none-eabi qemu-system-arm
deb_packages := dpkg-dev file
lint_packages := clang-format-22 clang-tidy-22 git

venv := build/venv
# The first has the oldest PyTorch that the exporter supports, and this one the newest.
newest_venv := build/venv-newest
pip_options := --quiet --disable-pip-version-check
gradc := build/bin/gradc
package_options = $(pip_options) --no-build-isolation --no-deps --config-settings build-dir=build/python \
  --config-settings cmake.define.GRADC_COMMAND=$(abspath $(gradc)) --config-settings cmake.define.CMAKE_CXX_COMPILER=clang++-22
# For `make bench`: a Python that has the packages of bench/environment.yml, and options for bench/compare.py.
PEERS_PYTHON := build/peers/bin/python
BENCH_OPTIONS :=
# For `make fuzz`: the options of tests/fuzz/run.py.
FUZZ_OPTIONS :=
sudo := $(if $(filter 0,$(shell id -u)),,sudo)
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

# $(call install,PACKAGES). Where there is no dpkg, installing them is left to the user.
installed = $(shell dpkg-query -W -f '$${db:Status-Status}:$${Package} ' $(1) 2>/dev/null)
missing = $(if $(shell command -v dpkg-query),$(filter-out $(patsubst installed:%,%,$(call installed,$(1))),$(1)))
install = $(if $(call missing,$(1)),$(sudo) apt-get update && $(offer_llvm) && \
  $(sudo) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(call missing,$(1)))
# Debian 12 has LLVM 22 among its security updates, which a root from debootstrap does not list.
offer_llvm = { apt-cache show clang-22 > /dev/null 2>&1 || ! grep -q bookworm /etc/os-release || { \
  echo 'deb http://security.debian.org/debian-security bookworm-security main' | \
  $(sudo) tee /etc/apt/sources.list.d/bookworm-security.list && $(sudo) apt-get update; }; }

.PHONY: all configure package deb demo test test-newest fuzz lint bench clean
.NOTPARALLEL:

all: configure
	cmake --build --preset default --target gradc gradc_library

configure:
	$(call install,$(build_packages))
	@test -f build/build.ninja || cmake --preset default

deb: all
	$(call install,$(deb_packages))
	cd build && cpack

demo: all
	python3 examples/train_iris.py $(gradc) build/demo

# The Python package, around the command that is built already.
package: all $(venv)/ready
	$(venv)/bin/pip install $(package_options) --force-reinstall .

test: package
	$(call install,$(test_packages) $(deb_packages))
	cmake --build --preset default
	ctest --preset default --parallel $(shell nproc)
	$(venv)/bin/pytest --quiet --numprocesses $(shell nproc)

test-newest: all $(venv)/ready $(newest_venv)/ready
	cmake --build --preset default --target gradc_simulator
	rm -rf build/wheel
	$(venv)/bin/pip wheel $(package_options) --wheel-dir build/wheel .
	$(newest_venv)/bin/pip install $(pip_options) --no-deps --force-reinstall build/wheel/*.whl
	$(newest_venv)/bin/pytest --quiet --numprocesses $(shell nproc) tests/python

fuzz: all $(venv)/ready
	$(call install,libclang-rt-22-dev)
	cmake --build --preset default --target gradc_fuzz_arrays gradc_fuzz_graphs gradc_fuzz_library
	PYTHONPATH=tests $(venv)/bin/python tests/fuzz/run.py $(FUZZ_OPTIONS)

lint: package
	$(call install,$(lint_packages))
	cmake --build --preset default
	@clang-format-22 --dry-run --Werror $(call sources,'*.cpp' '*.h' '*.c')
	$(venv)/bin/ruff check .
	$(venv)/bin/ruff format --check .
	$(venv)/bin/mypy .
	@printf '%s\n' $(call sources,'*.cpp' ':!python' ':!examples' ':!tests/emulated') | xargs -n 1 -P $(shell nproc) clang-tidy-22 -p build --quiet
	clang-tidy-22 -p build/python --quiet python/native.cpp

bench: all $(filter build/peers/%,$(PEERS_PYTHON))
	$(call install,libomp-22-dev)
	$(PEERS_PYTHON) bench/compare.py --json build/bench.json $(BENCH_OPTIONS)

build/peers/bin/python:
	micromamba create --yes --prefix $(CURDIR)/build/peers --file bench/environment.yml

$(venv)/ready: tests/requirements.txt
$(newest_venv)/ready: tests/requirements-newest.txt
$(venv)/ready $(newest_venv)/ready:
	$(call install,python3-venv python3-dev)
	python3 -m venv $(@D)
	$(@D)/bin/pip install $(pip_options) --no-compile -r $<
	touch $@

clean:
	rm -rf build
