# The other systems that this machine builds for: a compiler and a CPython for each, and a way to
# run that CPython. ../platforms.mk tests with them, and wheels.mk builds with them.

PLATFORMS := $(CURDIR)/build/platforms
TOOLS := $(PLATFORMS)/tools
TARGET_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user musl-tools wine wine64 \
	gcc-mingw-w64-x86-64-win32 xz-utils zip lua5.3 liblua5.3-dev

.PHONY: target-packages

target-packages: system-packages
	@sh make/install-packages $(TARGET_PACKAGES)

$(TOOLS)/.ready: tests/platforms/tools.txt | system-packages
	@echo "Installing the Python packages of $< into $(@D)"
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --requirement $<
	@ln -sfn $(@D)/lib/*/site-packages/ziglang $(@D)/zig
	@touch $@

.PRECIOUS: $(PLATFORMS)/sources/%/.ready
$(PLATFORMS)/sources/%/.ready: | target-packages
	@sh make/platforms/debian-source $* $(@D)
	@touch $@

# ---- Compilers ----

zig_target_x86_64 := x86_64-linux-gnu.2.28
zig_target_arm64 := aarch64-linux-gnu.2.28
zig_target_macos-arm64 := aarch64-macos.11.0
zig_target_macos-x86_64 := x86_64-macos.11.0
zig_cc = env ZIG_GLOBAL_CACHE_DIR=$(PLATFORMS)/zig-cache $(TOOLS)/zig/zig cc -target $(zig_target_$1)

MINGW := x86_64-w64-mingw32-gcc

# For Windows, zig would first spend minutes on a runtime of its own, and MinGW's GCC emulates
# thread-locals. So clang compiles the extension, and MinGW links it to CPython's C library.
wheel_cc_windows := clang --target=x86_64-w64-mingw32 -D_UCRT -D__USE_MINGW_ANSI_STDIO=0
wheel_cc_musl := musl-gcc
wheel_cc = $(or $(wheel_cc_$1),$(call zig_cc,$1))
wheel_linker = $(if $(filter windows,$1),$(MINGW) -specs=$(CURDIR)/make/platforms/ucrt.specs,$(wheel_cc))

# For what is only tested or linked. Left to itself, zig would add a sanitizer.
UNOPTIMISED := -O0 -fno-sanitize=undefined

layers = $(if $(filter windows,$1),windows,posix $(if $(filter macos%,$1),macos,linux))
core_sources = $(wildcard core/*/*.c $(patsubst %,core/os/%/*.c,$(call layers,$1)))

# ---- Emulators ----

# Without the overrides, Wine tries to download Mono and Gecko, and a crash waits for a debugger.
wine_with = env WINEPREFIX=$(PLATFORMS)/wine WINEDEBUG=-all LC_ALL=C.UTF-8 \
	WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=$1" wine
WINE := $(call wine_with,)
MICROSOFT_C_LIBRARY := ;ucrtbase=n,b
QEMU := /usr/bin/qemu-aarch64 -L /usr/aarch64-linux-gnu

$(PLATFORMS)/wine/.ready: | target-packages
	@mkdir -p $(@D)
	@$(WINE) winecfg -v win10 >/dev/null 2>&1
	@touch $@

# ---- CPythons, each in build/platforms/SYSTEM/VERSION, and run by the script `run` there ----

conda_platform_x86_64 := linux-64
conda_platform_arm64 := linux-aarch64
conda_platform_windows := win-64
conda_platform_macos-arm64 := osx-arm64
conda_platform_macos-x86_64 := osx-64

# The folder of pure packages that all of them share.
SITE := $(PLATFORMS)/site

$(SITE)/.ready: tests/platforms/requirements.txt tests/platforms/sitecustomize.py | $(TOOLS)/.ready
	@$(TOOLS)/bin/pip install --quiet --upgrade --target $(@D) pip --requirement $<
	@cp tests/platforms/sitecustomize.py $(@D)
	@touch $@

# No compiler is on their path. qemu is told the script's name, so that sys.executable starts qemu
# too. Under Wine, Python cannot write to a file that it inherits.
start_x86_64 = PATH= exec "$$here/bin/python" "$$@"
start_musl = PATH= PYTHONPATH+=:$$here/site exec "$$here/python" "$$@"
start_arm64 = PATH= exec $(QEMU) -0 "$$0" "$$here/bin/python" "$$@"
start_windows = cat /dev/null | $(WINE) "$$here/python.exe" "$$@" 2>&1 | cat

write_run = printf '%s\n' '\#!/bin/bash' 'set -o pipefail' 'here=$(@D)' 'export PYTHONPATH=$(SITE)' \
	'$(start_$1)' >$@ && chmod +x $@

define conda_python
.PRECIOUS: $(PLATFORMS)/$1/%/run
$(PLATFORMS)/$1/%/run:
	@echo "Installing CPython $$* for $(conda_platform_$1) into $$(@D), with micromamba"
	@CONDA_OVERRIDE_OSX=13.0 CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --no-pyc \
		--platform $(conda_platform_$1) --prefix $$(@D) --override-channels --channel conda-forge \
		$$(call conda_package,$$*) >/dev/null
	@$$(call write_run,$1)
endef
$(foreach system,x86_64 arm64 windows macos-arm64 macos-x86_64,$(eval $(call conda_python,$(system))))

# No registry here has a CPython for musl, so Debian's source is built, unoptimised to save time.
# That needs more stack than musl gives a thread. Unoptimised, the evaluator would overflow even the
# main thread's before it raised RecursionError.
MUSL_PYTHON := $(patsubst python%,%,$(notdir $(realpath /usr/bin/python3)))

.PRECIOUS: $(PLATFORMS)/musl/%/run
$(PLATFORMS)/musl/%/run: $(PLATFORMS)/sources/python%/.ready
	@echo "Building CPython $* with musl in $(@D)"
	@rm -rf $(@D) && mkdir -p $(@D)/include && cd $(@D) && { \
		$(<D)/configure CC=$(CURDIR)/make/platforms/musl-cc OPT="-O0 -DNDEBUG" PKG_CONFIG=false \
			LDFLAGS=-Wl,-z,stack-size=8388608 --build=x86_64-linux-musl && \
		MAKEFLAGS= make Python/ceval.o OPT="-O1 -DNDEBUG" && MAKEFLAGS= make -j2; } >log 2>&1 || { tail -n 30 log; exit 1; }
	@cp -r $(<D)/Include $(@D)/include/python$* && cp $(@D)/pyconfig.h $(@D)/include/python$*
	@$(call write_run,musl)
