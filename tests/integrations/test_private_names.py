"""A library that has renamed something private is refused, with its name and version."""

import subprocess
import sys

import pytest

RENAMING = """
import importlib.machinery, re, sys

library, name, url = sys.argv[1:]
loader = importlib.machinery.SourceFileLoader
get_code = loader.get_code

def renamed(self, module):
    source = self.get_data(self.path)
    if module.partition(".")[0] != library or name.encode() not in source:
        return get_code(self, module)
    source = re.sub(rb"\\b%s\\b" % name.encode(), b"_renamed", source)
    return compile(source, self.path, "exec", dont_inherit=True)

loader.get_code = renamed
import asyncio, importlib
guard = importlib.import_module(f"tripcoil.{library}").guard
module = sys.modules[library]

async def main():
"""
PROGRAMS = {
    "aiohttp": "async with module.ClientSession() as s: guard(s); await s.get(url)",
    "anthropic": "guard(module.Anthropic(api_key='dummy', base_url=url))",
    "botocore": "import botocore.session as s; guard(s.Session().create_client("
    "'sts', 'us-east-1', endpoint_url=url, aws_access_key_id='a', aws_secret_access_key='b'))",
    "grpc": "guard(module.insecure_channel(url[7:])); guard(module.aio.insecure_channel(url[7:]))",
    "httpx": "guard(module.Client())",
    "httpx2": "guard(module.Client())",
    "openai": "guard(module.OpenAI(api_key='dummy', base_url=url))",
}


@pytest.mark.parametrize(
    ("library", "name"),
    [
        ("aiohttp", "_middlewares"),
        ("aiohttp", "_traces"),
        ("anthropic", "_sleep_for_retry"),
        ("botocore", "_endpoint"),
        ("grpc", "_target"),
        ("grpc", "_stream_unary_interceptors"),
        ("httpx", "_mounts"),
        ("httpx2", "_transport"),
        ("openai", "_prepare_options"),
    ],
)
def test_it_is_never_silently_unguarded(library, name, refused):
    program = f"{RENAMING}    {PROGRAMS[library]}\nasyncio.run(main())"
    command = [sys.executable, "-B", "-c", program, library, name, refused]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"tripcoil cannot guard {library} {__import__(library).__version__}" in error
    assert f"has no {name}" in error
