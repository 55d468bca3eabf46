# What needs both bindings, or servers and other programs beside them.

# Lua 5.4 reads the first pair, and LuaJIT the second.
ROCK_PATHS := \
	LUA_PATH_5_4="$(CURDIR)/build/rocks/share/lua/5.4/?.lua;;" \
	LUA_CPATH_5_4="$(CURDIR)/build/rocks/lib/lua/5.4/?.so;;" \
	LUA_PATH="$(CURDIR)/build/rocks/share/lua/5.1/?.lua;;" \
	LUA_CPATH="$(CURDIR)/build/rocks/lib/lua/5.1/?.so;;"

CROSS_SUITES := integrations run fleet sharing cli cross

.PHONY: demo test-cross

# It needs no Python package but tripcoil.
demo: packages-python packages-lua
	@$(side_by_side) VENV=build/venv-demo REQUIREMENTS= build-python build-lua
	@$(ROCK_PATHS) build/venv-demo/bin/python examples/demo/run.py

test-cross: $(CROSS_SUITES:%=test-suite-%)

test-suite-%: build-python build-lua build-release | system-packages
	@$(ROCK_PATHS) $(VENV)/bin/pytest -rfEs tests/$*
