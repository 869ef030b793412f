# Each target installs what it lacks, and says so.
PYTHON ?= python3
# GCC 16 and CMake 4.4 must be on the PATH already.
BUILD_PACKAGES = ninja-build libhwy-dev python3-dev python3-venv
TEST_PACKAGES = libgtest-dev librandom123-dev
DEV_PACKAGES = libbenchmark-dev libopenmpi-dev openmpi-bin libboost-context-dev
CLANG_PACKAGES = clang-22 libclang-rt-22-dev libomp-22-dev
# The Python tests that can be collected without torch.
QUICK_TESTS = balance_cli balancer cases cli device distribution docs engine_forms layout \
              linear_program options placement properties reproducibility sharded stored verify

.PHONY: demo test test-all test-dev test-sanitized install-check platform-check engine-check bench \
        gpu-check gpu-kit stubs lint dev

demo:
	@scripts/need-packages $(BUILD_PACKAGES)
	@echo "Building lotcast and installing it, with NumPy, into build/demo"
	@test -x build/demo/bin/pip || $(PYTHON) -m venv build/demo
	@build/demo/bin/pip install --quiet --config-settings cmake.define.LOTCAST_CUDA=OFF .
	@build/demo/bin/lotcast demo

# One build for the CPU, with no torch and no model.
test: .venv/test-ready
	$(call build,test)
	ctest --preset test
	.venv/bin/python -m pytest -m "not heavy" $(QUICK_TESTS:%=tests/python/test_%.py)

# Each half keeps only one core busy for much of its time, so they run side by side.
test-all:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(DEV_PACKAGES) $(CLANG_PACKAGES)
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=line test-dev test-sanitized

test-dev: dev
	ctest --preset dev
	.venv/bin/python -m pytest
	.venv/bin/python -m pytest tests/gpu

test-sanitized:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(DEV_PACKAGES) $(CLANG_PACKAGES)
	for preset in sanitize threads fuzz; do \
	  cmake --preset $$preset >/dev/null && cmake --build --preset $$preset && \
	  ctest --preset $$preset || exit; \
	done

install-check: dev
	scripts/check-install

platform-check:
	@scripts/need-packages $(BUILD_PACKAGES)
	scripts/check-platforms

# lotcast in the real vLLM and SGLang, on loopback.
engine-check: .venv/test-ready
	@scripts/need-packages $(BUILD_PACKAGES)
	scripts/check-engines

bench: dev
	.venv/bin/python bench/sampling.py
	.venv/bin/python bench/histories.py
	.venv/bin/python bench/threads.py
	.venv/bin/python bench/sharded.py
	.venv/bin/python bench/balancing.py
	.venv/bin/python bench/sweep.py

# For a machine with a GPU. It installs nothing: docs/gpus.md lists what it needs.
gpu-check:
	@PYTHON=$(PYTHON) scripts/gpu-check

# The same check, built here, for a GPU machine with no network.
gpu-kit:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@PYTHON=$(PYTHON) scripts/gpu-kit

# After a change to the table of options.
stubs: .venv/test-ready
	$(call build,test) --target _core
	.venv/bin/python scripts/write_stubs.py

lint: dev
	@scripts/need-packages clang-format-22 clang-tidy-22 $(CLANG_PACKAGES)
	scripts/lint

# Builds everything, with the Python package importable from .venv.
dev: .venv/test-ready
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(DEV_PACKAGES)
	@$(MAKE) --no-print-directory --silent .venv/ready build/llama
	$(call build,dev)

# Both builds link the Python module into the checkout, so each starts by removing the other's.
build = rm -f python/lotcast/_core*.so && cmake --preset $(1) >/dev/null && cmake --build --preset $(1)

.venv/test-ready: requirements-test.txt
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@echo "Installing $< into .venv"
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -r $<
	echo "$(CURDIR)/python" > "$$(.venv/bin/python -c \
	  'import sysconfig; print(sysconfig.get_path("purelib"))')/lotcast-checkout.pth"
	touch $@

.venv/ready: requirements-dev.txt .venv/test-ready
	@echo "Installing $< into .venv"
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python -r $<
	touch $@

build/llama:
	@if command -v micromamba >/dev/null; then \
	  echo "Installing conda-forge's llama.cpp into $@"; \
	  micromamba create --yes --quiet --prefix "$(CURDIR)/$@" -c conda-forge "llama.cpp=9222=cpu*" \
	    || { rm -rf $@; exit 1; }; \
	else \
	  echo "No micromamba, so no llama.cpp: its tests and benchmarks will be skipped"; \
	fi
