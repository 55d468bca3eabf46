# The Lua binding: one rock tree for Lua 5.4 and LuaJIT (as 5.1), and another under the sanitizers.

ROCKSPEC := $(wildcard tripcoil-*.rockspec)
LUA_SOURCES := $(ROCKSPEC) $(CORE_SOURCES) $(CORE_HEADERS) $(wildcard lua/ext/*.[ch] lua/tripcoil/*.* \
	lua/tripcoil/internal/*.lua lua/tripcoil/internal/resty/*.lua)
LUA_C_FILES := $(wildcard lua/ext/*.[ch] tests/lua/*.c)
LUA_CFLAGS := -g -fPIC -Wall -Wextra -Wpedantic -Wshadow -Werror
LUA_SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

build/rocks/.ready: lua_flags := -O2
build/rocks-asan/.ready: lua_flags := -O1 $(LUA_SANITIZERS)

build/rocks/.ready build/rocks-asan/.ready: $(LUA_SOURCES) | packages-lua
	@echo "Installing the tripcoil rock into $(@D), for Lua 5.4 and LuaJIT"
	@set -e; for version in 5.4 5.1; do \
		luarocks --lua-version $$version --tree $(@D) make --deps-mode none $(ROCKSPEC) \
			CC=gcc CFLAGS="$(LUA_CFLAGS) $(lua_flags)" >/dev/null; \
	done
	@touch $@

# Bare `busted` would run PUC Lua 5.1. Arguments: the rock tree, the interpreter and its version.
busted = LUA_PATH="$(CURDIR)/$1/share/lua/$3/?.lua;;" LUA_CPATH="$(CURDIR)/$1/lib/lua/$3/?.so;;" \
	$2 "$$(command -v busted)" $(BUSTED_FLAGS)

# The interpreters and nginx are not built with ASan, so it is preloaded. LeakSanitizer can crash on
# the thread-locals of a loaded module unless it leaves them alone, and cannot see into LuaJIT's heap.
lua_asan = $$(gcc -print-file-name=libasan.so)
asan_lua54 = LD_PRELOAD=$(lua_asan) ASAN_OPTIONS=intercept_tls_get_addr=0 lua5.4
asan_luajit = LD_PRELOAD=$(lua_asan) ASAN_OPTIONS=detect_leaks=0 luajit

# A C host with the binding linked in, so that it can fail the core's allocations as well as Lua's.
build/lua-host/%: tests/lua/host.c $(LUA_SOURCES) | system-packages
	@mkdir -p $(@D)
	@gcc -O1 $(LUA_CFLAGS) $(LUA_SANITIZERS) -Icore $(filter %.c,$^) -Wl,--wrap=calloc -pthread -lm \
		$$(pkg-config --cflags --libs $*) -o $@

# A second nginx for the tests, with HTTP/3.
build/nginx-%/nginx: make/unpack-nginx | system-packages
	@echo "Unpacking the nginx of Debian $* into $(@D)"
	@sh make/unpack-nginx $* $(CURDIR)/$(@D)

.PHONY: build-lua test-lua test-nginx bench-nginx luacheck lint-lua sanitize-lua

build-lua: build/rocks/.ready

test-lua: BUSTED_FLAGS += $(if $(QUICK),--exclude-tags=slow --exclude-tags=promtool)
test-lua: build/rocks/.ready | $(if $(QUICK),packages-lua-tests,system-packages)
	$(call busted,build/rocks,lua5.4,5.4)
	$(call busted,build/rocks,luajit,5.1)

test-nginx: build/rocks/.ready build/nginx-trixie/nginx $(VENV)/.ready
	$(VENV)/bin/pytest tests/nginx
	TRIPCOIL_NGINX=build/nginx-trixie $(VENV)/bin/pytest tests/nginx

bench-nginx: build/rocks/.ready $(VENV)/.ready | system-packages
	@sh make/install-packages valgrind
	$(VENV)/bin/python bench/nginx_instructions.py

sanitize-lua: build/rocks-asan/.ready build/lua-host/lua5.4 build/lua-host/luajit $(VENV)/.ready
	LUA_PATH="lua/?.lua;lua/?/init.lua" build/lua-host/lua5.4 tests/lua/workload.lua
	LUA_PATH="lua/?.lua;lua/?/init.lua" build/lua-host/luajit tests/lua/workload.lua
	$(call busted,build/rocks-asan,$(asan_lua54),5.4) --exclude-tags=build,slow
	$(call busted,build/rocks-asan,$(asan_luajit),5.1) --exclude-tags=build,slow
	TRIPCOIL_ROCKS=build/rocks-asan TRIPCOIL_PRELOAD=$(lua_asan) $(VENV)/bin/pytest tests/nginx

luacheck: | packages-check
	luacheck --quiet .

lint-lua: luacheck | system-packages
	clang-format --dry-run --Werror $(LUA_C_FILES)
	printf '%s\n' $(filter %.c,$(LUA_C_FILES)) | xargs -P2 -I{} \
		clang-tidy --quiet {} -- -std=gnu11 -Icore $$(pkg-config --cflags lua5.4)
