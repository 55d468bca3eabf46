# The Python package: installed in place, so that only a change to C needs a rebuild.

EXTENSION_SOURCES := $(wildcard python/ext/*.c python/ext/*/*.c)
EXTENSION_HEADERS := $(wildcard python/ext/*.h python/ext/*/*.h)
PYTHON_C_SOURCES := $(CORE_SOURCES) $(EXTENSION_SOURCES)
PYTHON_C_HEADERS := $(CORE_HEADERS) $(EXTENSION_HEADERS)
python_config = $(shell $(VENV)/bin/python -c 'import sysconfig; print(sysconfig.get_$1)')
PYTHON_CFLAGS = -std=c11 -pthread -Icore -Ipython -isystem $(call python_config,path("include")) \
	-Wall -Wextra -Wshadow -Werror

.PHONY: build-python test-python ruff lint-python sanitize-python

build-python: $(VENV)/.tripcoil

$(VENV)/.tripcoil: $(VENV)/.ready setup.py pyproject.toml $(PYTHON_C_SOURCES) $(PYTHON_C_HEADERS)
	@echo "Installing tripcoil into $(VENV)"
	$(VENV)/bin/pip install --quiet --no-deps --editable .
	@touch $@

test-python: build-python | system-packages
	$(VENV)/bin/pytest tests/python tests/simulation

ruff: $(VENV)/.ready
	$(VENV)/bin/ruff check --cache-dir build/ruff .
	$(VENV)/bin/ruff format --cache-dir build/ruff --check .

lint-python: ruff build-python | system-packages
	$(VENV)/bin/mypy python
	$(VENV)/bin/stubtest --concise --mypy-config-file pyproject.toml tripcoil._core
	clang-format --dry-run --Werror $(EXTENSION_SOURCES) $(EXTENSION_HEADERS)
	printf '%s\n' $(EXTENSION_SOURCES) | xargs -P2 -I{} clang-tidy --quiet {} -- $(PYTHON_CFLAGS)

# A copy of the package, whose extension is built with sanitizers and with the C API's assertions.
SANITIZED := build/python-asan/$(notdir $(VENV))

$(SANITIZED)/_core.so: $(VENV)/.ready $(PYTHON_C_SOURCES) $(PYTHON_C_HEADERS)
	@mkdir -p $(@D)
	gcc $(PYTHON_CFLAGS) -O1 -g -shared -fPIC -fsanitize=address,undefined,float-cast-overflow \
		-fno-sanitize-recover=all $(PYTHON_C_SOURCES) -lm -o $@

# The interpreter does not free everything at exit, so leaks are left to test_memory.py.
sanitize-python: $(SANITIZED)/_core.so build-python
	rm -rf $(SANITIZED)/tripcoil
	cp -r python/tripcoil $(SANITIZED)/tripcoil
	rm -f $(SANITIZED)/tripcoil/*.so
	cp $< $(SANITIZED)/tripcoil/
	LD_PRELOAD=$$(gcc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		PYTHONPATH=$(abspath $(SANITIZED)) $(VENV)/bin/pytest tests/python/binding --capture=sys
