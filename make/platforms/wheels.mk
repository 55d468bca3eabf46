# `make wheels` leaves in build/dist a source distribution, and wheels that are built from it. Each
# wheel is installed into its own system's CPython, and tested there with no compiler on the path.

DIST := $(CURDIR)/build/dist
SDIST := $(PLATFORMS)/sdist
# Wheels for any other system are only tested or linked, and so are not optimised.
WHEEL_SYSTEMS := x86_64 arm64 windows
WHEEL_PYTHONS = $(PYTHONS)
# No CPython could be installed to test these on. The GitHub workflow builds them on native runners.
WHEELS_LEFT_OUT := arm64/3.15 windows/3.15
WHEELS = $(filter-out $(WHEELS_LEFT_OUT),$(foreach python,$(WHEEL_PYTHONS),$(WHEEL_SYSTEMS:%=%/$(python))))

.PHONY: wheels sdist

sdist: $(SDIST)/.ready

$(SDIST)/.ready: $(shell find core python -name '*.[ch]' -o -name '*.py' -o -name '*.pyi' -o -name '*.lua') \
		setup.py pyproject.toml MANIFEST.in $(TOOLS)/.ready
	@rm -rf $(DIST)/*.whl $(DIST)/*.tar.gz $(@D) python/*.egg-info && mkdir -p $(@D)
	@$(TOOLS)/bin/python -m build --quiet --no-isolation --sdist --outdir $(DIST) . >/dev/null
	@tar -xf $(DIST)/*.tar.gz -C $(@D) --strip-components 1
	@touch $@

# This machine's setuptools builds them all, and is told each system's compiler, headers and names.
# These take the system and the version of CPython.
platform_x86_64 := linux-x86_64
platform_arm64 := linux-aarch64
platform_musl := linux-x86_64
platform_windows := win-amd64
platform_macos-arm64 := macosx-11.0-arm64
platform_macos-x86_64 := macosx-11.0-x86_64

abi = $(subst .,,$2)
suffix_x86_64 = .cpython-$(abi)-x86_64-linux-gnu.so
suffix_arm64 = .cpython-$(abi)-aarch64-linux-gnu.so
suffix_musl = .cpython-$(abi)-x86_64-linux-musl.so
suffix_windows = .cp$(abi)-win_amd64.pyd
suffix_macos-arm64 = .cpython-$(abi)-darwin.so
suffix_macos-x86_64 = $(suffix_macos-arm64)

headers = $(PLATFORMS)/$1/$2/include
wheel_cflags = $(if $(filter $1,$(WHEEL_SYSTEMS)),-O2,$(UNOPTIMISED)) -g0 -DNDEBUG -Wall -Werror -I$(headers)/python$2 \
	$(if $(filter windows,$1),-I$(headers) $(if $(filter %t,$2),-DPy_GIL_DISABLED=1))
link_windows = $(PLATFORMS)/$1/$2/python$(abi).dll
link_musl := -L/usr/lib/x86_64-linux-musl
link_macos-arm64 := -undefined dynamic_lookup
link_macos-x86_64 := $(link_macos-arm64)

.PRECIOUS: $(PLATFORMS)/%/wheel/.ready $(PLATFORMS)/%/.installed

$(PLATFORMS)/%/wheel/.ready: $(PLATFORMS)/%/run $(SDIST)/.ready
	@echo "Building the wheel for $(*D), CPython $(*F)"
	@rm -rf $(@D) && mkdir $(@D) && cp -r $(SDIST) $(@D)/source
	@_PYTHON_HOST_PLATFORM=$(platform_$(*D)) SETUPTOOLS_EXT_SUFFIX=$(call suffix_$(*D),$(*D),$(*F)) \
		CC="$(call wheel_cc,$(*D))" CFLAGS="$(call wheel_cflags,$(*D),$(*F))" \
		LDSHARED="$(call wheel_linker,$(*D)) -shared -s $(call link_$(*D),$(*D),$(*F))" \
		$(TOOLS)/bin/python -m build --no-isolation --wheel --outdir $(@D) $(@D)/source \
		>$(PLATFORMS)/$*/wheel.log 2>&1 || { tail -n 30 $(PLATFORMS)/$*/wheel.log; exit 1; }
	@$(TOOLS)/bin/wheel tags --remove --python-tag cp$(subst t,,$(subst .,,$(*F))) \
		--abi-tag cp$(subst .,,$(*F)) $(@D)/*.whl >/dev/null
	@$(if $(filter x86_64 arm64,$(*D)),$(audit))
	@touch $@

audit = PATH=$(TOOLS)/bin:$$PATH auditwheel repair --wheel-dir $(@D) $(@D)/*-linux_*.whl && \
	rm $(@D)/*-linux_*.whl

# The CPython that is built with musl has no zlib, and so no pip.
install_wheel = $(if $(filter musl,$(*D)),$(PYTHON) -m zipfile --extract $1 $(@D)/site, \
	$(@D)/run -m pip install --quiet --no-index --force-reinstall --no-warn-script-location \
		--disable-pip-version-check --root-user-action ignore --no-compile $1)

$(PLATFORMS)/%/.installed: $(PLATFORMS)/%/wheel/.ready $(SITE)/.ready $(PLATFORMS)/wine/.ready
	@for folder in $(wildcard $(@D)/Lib/site-packages $(@D)/lib/python3*/site-packages); do \
		echo $(SITE) >$$folder/shared.pth; done
	@cd $(@D) && $(call install_wheel,wheel/*.whl)
	@touch $@

# Runs pytest from outside the checkout. Takes the CPython's folder, and the tests.
foreign_pytest = cd / && $(PYTHON) $(CURDIR)/tests/platforms/with_redis.py \
	$1/run -m pytest -q -o cache_dir=$1/pytest $(PYTEST_FLAGS) $(abspath $2)

$(PLATFORMS)/%/tested-wheel: $(PLATFORMS)/%/.installed
	$(call foreign_pytest,$(<D),tests/platforms/test_wheel.py)
	@cp $(<D)/wheel/*.whl $(DIST)

wheels:
	@$(MAKE) --no-print-directory $(WHEELS:%=$(PLATFORMS)/%/tested-wheel)
	@ls $(DIST)/*.whl $(DIST)/*.tar.gz
