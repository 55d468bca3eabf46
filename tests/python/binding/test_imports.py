"""What `import tripcoil` loads, and in which direction."""


def test_guarding_calls_loads_no_heavy_module(run_python):
    program = """
        import sys
        before = set(sys.modules)
        import tripcoil

        @tripcoil.breaker(errors=[OSError, callable])
        async def fetch(): ...

        fetch.breaker.on("state", print)
        fetch.breaker.call(fetch.breaker.stats)
        print(*{"inspect", "dataclasses", "datetime", "logging"} & (sys.modules.keys() - before))
    """
    assert run_python(program) == ""


def test_the_extension_imports_nothing(run_python):
    program = """
        import importlib.machinery, importlib.util, sys

        folders = importlib.util.find_spec("tripcoil").submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec("tripcoil._core", folders)
        before = set(sys.modules)
        core = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(core)
        print(core.quote("loaded"), *sys.modules.keys() - before)
    """
    assert run_python(program) == '"loaded"'
