# Builds the kernel for 64-bit ARM and tests it under emulation. `make test-neon` runs this file.
CROSS_CXX ?= aarch64-linux-gnu-g++
EMULATOR ?= qemu-aarch64
OUT ?= build/neon

# As in CMakeLists.txt. ARM fuses sums unless told not to, which would change Unigram's ties.
FLAGS := -std=c++20 -O3 -DNDEBUG -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
SOURCES := $(shell find kernel tests/neon -name '*.cpp' -not -path 'kernel/python/*')
OBJECTS := $(SOURCES:%.cpp=$(OUT)/%.o)

.PHONY: test

test: $(OUT)/checks
	cases=$$(mktemp -d) && trap 'rm -r "$$cases"' EXIT && \
		PYTHONPATH=tests .venv/bin/python tests/neon/write_cases.py "$$cases" && \
		$(EMULATOR) $< "$$cases"/*

# Static, so that the emulator needs no ARM libraries.
$(OUT)/checks: $(OBJECTS)
	$(CROSS_CXX) -static -pthread -o $@ $^

$(OUT)/%.o: %.cpp tests/neon/Makefile
	@mkdir -p $(@D)
	$(CROSS_CXX) $(FLAGS) -Ikernel -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
