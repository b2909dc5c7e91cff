# `make demo` and `make test` each set up all that they need, in .venv.

BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(SUDO) apt-get update -qq && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends
TEST_PROGRAMS := bear ccache chromium clang-19 clang-22 cmake csmith gcc g++ gcc-11 gcc-12 lld-22 meson
TESTS := not long
# The oldest and the newest Python that a bundle is tested on.
PYTHONS := .tools/python-3.9/bin/python3 .tools/python-3.15/bin/python3

.PHONY: demo test test-all setup benchmark

demo: setup
	$(BIN)/trimtab demo

test: .venv/installed | $(PYTHONS)
	@for program in $(TEST_PROGRAMS); do command -v $$program >/dev/null || missing="$$missing $$program"; done; \
	command -v arm-none-eabi-gcc >/dev/null || missing="$$missing gcc-arm-none-eabi"; \
	[ -d /usr/lib/arm-none-eabi/newlib ] || missing="$$missing libnewlib-arm-none-eabi"; \
	command -v riscv64-unknown-elf-gcc >/dev/null || missing="$$missing gcc-riscv64-unknown-elf"; \
	command -v qemu-system-arm >/dev/null || missing="$$missing qemu-system-arm"; \
	command -v qemu-system-riscv32 >/dev/null || missing="$$missing qemu-system-misc"; \
	[ -f /usr/lib/arm-none-eabi/newlib/libsupc++.a ] || missing="$$missing libstdc++-arm-none-eabi-newlib"; \
	[ -d /usr/include/csmith ] || missing="$$missing libcsmith-dev"; \
	command -v aarch64-linux-gnu-gcc >/dev/null || missing="$$missing gcc-aarch64-linux-gnu"; \
	[ -f /usr/aarch64-linux-gnu/lib/libc.a ] || missing="$$missing libc6-dev-arm64-cross"; \
	command -v qemu-aarch64 >/dev/null || missing="$$missing qemu-user"; \
	command -v ninja >/dev/null || missing="$$missing ninja-build"; \
	[ -d /usr/lib/llvm-22/include/llvm ] || missing="$$missing llvm-22-dev"; \
	[ -z "$$missing" ] || { $(APT_INSTALL) $$missing; } || { echo "The tests need:$$missing" >&2; exit 2; }
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q flows tasks trimtab
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m '$(TESTS)'

test-all: TESTS :=
test-all: test

benchmark: setup
	$(BIN)/python -m benchmarks.size

setup: .venv/installed
	@$(BIN)/trimtab doctor >/dev/null 2>&1 || ! command -v apt-get >/dev/null || { $(APT_INSTALL) clang-22; } || true
	@command -v ld.lld-22 >/dev/null || ! command -v clang-22 >/dev/null || { $(APT_INSTALL) lld-22; } || true
	@$(BIN)/trimtab doctor

.venv/installed: pyproject.toml constraints.txt trimtab/runtime/trimtab-cc | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.11 .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --reinstall-package trimtab --editable '.[dev]'
	@touch $@

.tools/python-%/bin/python3: | $(UV)
	$(if $(shell command -v micromamba),micromamba create -y -q -c conda-forge python=$* -p,$(UV) venv --quiet --python $*) .tools/python-$*

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet --constraint constraints.txt uv
