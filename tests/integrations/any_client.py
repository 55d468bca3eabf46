"""Each client as a program that knows nothing of tripcoil would use it.

`CLIENTS[name](url)` makes a client, and returns it with a function that makes one request, and
returns its status or an awaitable of that.
"""

import functools
import importlib

from tripcoil._clients import sharing

from .clients import BARE_TLS

QUESTION = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "hi"}]}


def with_requests(url):
    session = importlib.import_module("requests").Session()
    return session, lambda: session.get(url).status_code


def with_urllib3(url):
    manager = importlib.import_module("urllib3").PoolManager()
    return manager, lambda: manager.request("GET", url).status


def with_httpx(library, url):
    client = importlib.import_module(library).Client(verify=BARE_TLS)
    return client, lambda: client.get(url).status_code


def with_async_httpx(library, url):
    client = importlib.import_module(library).AsyncClient(verify=BARE_TLS)

    async def call():
        return (await client.get(url)).status_code

    return client, call


async def with_aiohttp(url):
    session = importlib.import_module("aiohttp").ClientSession()

    async def call():
        async with session.get(url) as response:
            await response.read()
            return response.status

    return session, call


def with_sdk(library, kind, url):
    sdk, httpx2 = importlib.import_module(library), importlib.import_module("httpx2")
    is_async = kind.startswith("Async")
    inner = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=BARE_TLS)
    client = getattr(sdk, kind)(api_key="dummy", base_url=url, max_retries=0, http_client=inner)
    create = (client.chat.completions if library == "openai" else client.messages).create

    def call():
        try:
            return create(**QUESTION) and 200
        except sdk.APIStatusError as error:
            return error.status_code

    async def awaited():
        try:
            return await create(**QUESTION) and 200
        except sdk.APIStatusError as error:
            return error.status_code

    return client, awaited if is_async else call


@functools.cache
def aws_session():
    return importlib.import_module("boto3").Session("dummy", "dummy", region_name="us-east-1")


def with_botocore(url):
    config = importlib.import_module("botocore.config").Config(retries={"total_max_attempts": 1})
    client = aws_session().client("dynamodb", endpoint_url=url, config=config)

    def call():
        try:
            return client.list_tables() and 200
        except client.exceptions.ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]

    return client, call


CLIENTS = {
    "requests": with_requests,
    "urllib3": with_urllib3,
    "httpx": functools.partial(with_httpx, "httpx"),
    "httpx-async": functools.partial(with_async_httpx, "httpx"),
    "httpx2": functools.partial(with_httpx, "httpx2"),
    "httpx2-async": functools.partial(with_async_httpx, "httpx2"),
    "aiohttp": with_aiohttp,
    "openai": functools.partial(with_sdk, "openai", "OpenAI"),
    "openai-async": functools.partial(with_sdk, "openai", "AsyncOpenAI"),
    "anthropic": functools.partial(with_sdk, "anthropic", "Anthropic"),
    "anthropic-async": functools.partial(with_sdk, "anthropic", "AsyncAnthropic"),
    "botocore": with_botocore,
}


def counted(address):
    """The successes and the failures of the groups that have counted a call to this server."""
    found = {}
    for breaker in (group[key] for group in sharing._kept.values() for key in group):
        stats = breaker.stats()
        if address in breaker.name and (stats.successes or stats.failures):
            group = breaker.name.partition("[")[0]
            successes, failures = found.get(group, (0, 0))
            found[group] = successes + stats.successes, failures + stats.failures
    return found
