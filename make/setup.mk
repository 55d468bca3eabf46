# The system packages and the virtual environment that the other targets depend on.

PYTHON ?= /usr/bin/python3
VENV ?= build/venv

SYSTEM_PACKAGES := build-essential git pkg-config python3-dev python3-venv \
	clang clang-format clang-tidy libclang-rt-dev libcmocka-dev spin \
	luarocks lua5.4 liblua5.4-dev liblua5.1-0-dev luajit2 libluajit2-5.1-dev \
	lua-busted lua-check lua-socket lua-cjson \
	nginx libnginx-mod-http-lua lua-resty-core lua-nginx-redis redis-server prometheus wrk

.PHONY: system-packages

system-packages:
	@sh make/install-packages $(SYSTEM_PACKAGES)

$(VENV)/.ready: tests/requirements.txt | system-packages
	@echo "Installing the Python packages of $< into $(VENV)"
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@
