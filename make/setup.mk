# The system packages and the virtual environment that the other targets depend on.

PYTHON ?= /usr/bin/python3
VENV ?= build/venv
REQUIREMENTS ?= tests/requirements.txt

# A quick target depends on packages-GROUP, and the others on system-packages, which is all of them.
GROUPS := python lua core-tests lua-tests check
packages_python := build-essential python3-dev python3-venv
packages_lua := build-essential luarocks lua5.4 liblua5.4-dev liblua5.1-0-dev luajit2
packages_core-tests := build-essential libcmocka-dev
packages_lua-tests := $(packages_lua) lua-busted lua-cjson lua-socket pkg-config libluajit2-5.1-dev
packages_check := $(packages_python) $(packages_core-tests) $(packages_lua-tests) lua-check
SYSTEM_PACKAGES := $(packages_check) git \
	clang clang-format clang-tidy libclang-rt-dev spin relacy-dev \
	nginx libnginx-mod-http-lua lua-resty-core lua-nginx-redis lua-nginx-memcached lua-nginx-dns \
	redis-server memcached prometheus postgresql pgbouncer mariadb-server curl btrfs-progs

install_requirements = echo "Installing the Python packages of $1 into $(VENV)" && \
	$(VENV)/bin/pip install --quiet --requirement $1

.PHONY: system-packages $(GROUPS:%=packages-%)

$(GROUPS:%=packages-%): packages-%:
	@sh make/install-packages $(sort $(packages_$*))

system-packages:
	@sh make/install-packages $(sort $(SYSTEM_PACKAGES))

$(VENV)/.ready: $(REQUIREMENTS) | packages-python
	$(PYTHON) -m venv $(VENV)
	@$(if $(REQUIREMENTS),$(call install_requirements,$(REQUIREMENTS)))
	@touch $@
