# The system packages and the virtual environment that the other targets depend on.

PYTHON ?= /usr/bin/python3

SYSTEM_PACKAGES := build-essential python3-dev python3-venv \
	luarocks lua5.4 liblua5.4-dev liblua5.1-0-dev luajit2 lua-socket
CHECK_PACKAGES := git pkg-config libcmocka-dev libluajit2-5.1-dev lua-busted lua-check lua-cjson

# The demo needs no servers, linters or frameworks, and `make check` only the quick tools.
ifeq ($(MAKECMDGOALS),demo)
VENV ?= build/venv-demo
else ifneq ($(SMALL)$(filter check,$(MAKECMDGOALS)),)
VENV ?= build/venv-check
REQUIREMENTS := tests/requirements-check.txt
SYSTEM_PACKAGES += $(CHECK_PACKAGES)
else
VENV ?= build/venv
REQUIREMENTS := tests/requirements.txt
SYSTEM_PACKAGES += $(CHECK_PACKAGES) clang clang-format clang-tidy libclang-rt-dev spin relacy-dev \
	nginx libnginx-mod-http-lua lua-resty-core lua-nginx-redis lua-nginx-memcached lua-nginx-dns \
	redis-server memcached prometheus postgresql pgbouncer mariadb-server curl btrfs-progs
endif

install_requirements = echo "Installing the Python packages of $1 into $(VENV)" && \
	$(VENV)/bin/pip install --quiet --requirement $1

.PHONY: system-packages

system-packages:
	@sh make/install-packages $(SYSTEM_PACKAGES)

$(VENV)/.ready: $(REQUIREMENTS) | system-packages
	$(PYTHON) -m venv $(VENV)
	@$(if $(REQUIREMENTS),$(call install_requirements,$(REQUIREMENTS)))
	@touch $@
