# Other systems. `make test` only checks that their code compiles. `make test-platforms` runs the
# suites under Wine, under qemu and with musl, and links for macOS. It needs micromamba.

include make/platforms/targets.mk make/platforms/wheels.mk make/platforms/rocks.mk

PLATFORM_PYTHON := 3.13

.PHONY: test-portable test-platforms test-windows test-arm64 test-musl link-macos

test-platforms: test-windows test-arm64 test-musl link-macos test-rocks

# ---- Part of `make test` ----

# The machine's clang only parses, with zig's copy of each system's headers. Without micromamba
# there are none of CPython's for Windows, and the extension is left out.
WINDOWS_PYTHON := $(if $(shell command -v micromamba),$(PLATFORMS)/windows/$(PLATFORM_PYTHON)/run)
zig_headers = -nostdlibinc $(1:%=-isystem $(TOOLS)/zig/lib/libc/include/%)
parse_windows = --target=x86_64-w64-mingw32 -D_UCRT $(call zig_headers,any-windows-any)
parse_macos = --target=arm64-apple-macos11 $(call zig_headers,any-darwin-any)
parse_lua = $$(pkg-config --cflags lua5.4) -idirafter /usr/include/$$($(CC) -print-multiarch)
PARSE := clang -fsyntax-only -std=c11 -Icore -Wall -Wextra -Wpedantic -Wshadow -Wvla -Werror
NOT_FOR_MSVC := __attribute__|__builtin_|__int128|typeof|\[static |max_align_t|\<ssize_t|<unistd|<pthread

test-portable: $(TOOLS)/.ready $(WINDOWS_PYTHON) build-python
	$(PARSE) $(parse_windows) $(parse_lua) \
		$(call core_sources,windows) lua/ext/*.c
	$(if $(WINDOWS_PYTHON),$(PARSE) -Wno-pedantic $(parse_windows) -Ipython \
		-isystem $(dir $(WINDOWS_PYTHON))include python/ext/*.c python/ext/*/*.c)
	$(PARSE) $(parse_macos) $(parse_lua) $(call core_sources,macos) lua/ext/*.c
	! grep -rnE '$(NOT_FOR_MSVC)' core python/ext lua/ext --exclude-dir=os | grep -v 'define EXPORT'
	$(VENV)/bin/mypy --platform win32 --no-warn-unused-ignores --cache-dir build/mypy-win32 python
	$(VENV)/bin/python tests/platforms/with_redis.py $(VENV)/bin/pytest tests/platforms

# ---- The core's tests ----

CMOCKA := $(PLATFORMS)/sources/cmocka
CMOCKA_FLAGS := -w -DHAVE_INTTYPES_H -DHAVE_SIGNAL_H -DHAVE_STRINGS_H -DHAVE_STRUCT_TIMESPEC

test_cc_arm64 := aarch64-linux-gnu-gcc
test_cc_musl := musl-gcc
test_cc_windows := $(MINGW) -static
$(PLATFORMS)/windows/core/tests/%.o: shims := -w -Itests/platforms/windows -include posix.h
test_libraries_windows := -ladvapi32 -lbcrypt

# test_faults wraps glibc's own functions. The others are about forks and modes.
left_out_musl := test_faults
left_out_windows := test_faults test_lock test_overtaking test_processes test_shared_hosts \
	test_storefile
core_tests = $(patsubst %,$(PLATFORMS)/$1/core/%.exe,$(filter-out $(left_out_$1),$(CORE_TESTS)))
core_objects = $(patsubst %.c,$(PLATFORMS)/$1/core/%.o,$(call core_sources,$1))

define foreign_core
$(PLATFORMS)/$1/core/%.o: %.c $(CORE_HEADERS) $(wildcard tests/core/*.h) \
		| $(CMOCKA)/.ready $(TOOLS)/.ready target-packages
	@mkdir -p $$(@D)
	@$(test_cc_$1) -O1 $(CORE_CFLAGS) -g0 $$(shims) -isystem $(CMOCKA)/include -c $$< -o $$@

$(PLATFORMS)/$1/core/cmocka.o: $(CMOCKA)/.ready | $(TOOLS)/.ready target-packages
	@mkdir -p $$(@D)
	@$(test_cc_$1) -O0 $(CMOCKA_FLAGS) -I$(CMOCKA)/include -c $(CMOCKA)/src/cmocka.c -o $$@

$(call core_tests,$1): $(PLATFORMS)/$1/core/%.exe: $(PLATFORMS)/$1/core/tests/core/%.o \
		$(PLATFORMS)/$1/core/tests/core/support.o $(PLATFORMS)/$1/core/cmocka.o $(call core_objects,$1) \
		| $(OLD_STORES)
	@$(test_cc_$1) -pthread -s $$^ -lm $(test_libraries_$1) $(if $(filter-out windows,$1),$$(core_link_$$*)) -o $$@
endef
$(foreach system,arm64 musl windows,$(eval $(call foreign_core,$(system))))

# Takes the emulator, and prints only each program's totals unless it fails.
run_core = for program in $(filter %.exe,$^); do \
	if $1 $$program >$$program.log 2>&1; then \
		echo $$(basename $$program .exe) $$(grep -E '(PASSED|SKIPPED) +\] [0-9]' $$program.log | tr -d '\r'); \
	else cat $$program.log; failed=1; fi; done; [ -z "$$failed" ]

.PHONY: test-core-windows test-core-arm64 test-core-musl

test-core-windows: $(call core_tests,windows) $(PLATFORMS)/wine/.ready
	@$(call run_core,$(WINE))

test-core-arm64: $(call core_tests,arm64)
	@$(call run_core,$(QEMU))
	@$(call run_core,$(QEMU) -p 16384)

test-core-musl: $(call core_tests,musl)
	@$(call run_core,)

# ---- The Python suites, on the installed wheel ----

.PHONY: test-top-windows test-python-windows test-python-arm64 test-python-musl

PORTABLE_SUITES := tests/python/binding tests/platforms
FORKING_SUITES := tests/sharing/test_processes.py

test-python-windows: $(PLATFORMS)/windows/$(PLATFORM_PYTHON)/.installed
	$(call foreign_pytest,$(<D),$(PORTABLE_SUITES))

# With Microsoft's C library, which comes with CPython. Wine's own does not notice an arrow key.
test-top-windows: $(PLATFORMS)/windows/$(PLATFORM_PYTHON)/.installed
	$(PYTHON) tests/platforms/top_under_wine.py env PYTHONPATH=$(SITE) \
		$(call wine_with,$(MICROSOFT_C_LIBRARY)) $(<D)/python.exe

test-python-arm64: $(PLATFORMS)/arm64/$(PLATFORM_PYTHON)/.installed
	$(call foreign_pytest,$(<D),$(PORTABLE_SUITES) $(FORKING_SUITES))
	export QEMU_PAGESIZE=16384; $(call foreign_pytest,$(<D),tests/platforms $(FORKING_SUITES))

test-python-musl: $(PLATFORMS)/musl/$(MUSL_PYTHON)/.installed
	$(call foreign_pytest,$(<D),$(PORTABLE_SUITES) $(FORKING_SUITES))

test-windows: test-core-windows test-python-windows test-top-windows test-lua-windows
test-arm64: test-core-arm64 test-python-arm64
test-musl: test-core-musl test-python-musl

link-macos: $(foreach system,macos-arm64 macos-x86_64, \
	$(PLATFORMS)/$(system)/$(PLATFORM_PYTHON)/wheel/.ready $(PLATFORMS)/$(system)/rock/.ready)
