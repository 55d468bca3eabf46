"""What is particular to requests."""

import errno
import gc
import io
import pickle
import threading

import pytest
import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter

import tripcoil
from tripcoil.requests import BreakerAdapter, guard, is_outage

from .clients import FAILURE, IGNORED, SUCCESS, counts
from .scripted import Answer


@pytest.fixture
def session():
    with requests.Session() as session:
        yield session


def test_an_adapter_guards_only_where_it_is_mounted(session, serve):
    guarded, other = serve(), serve()
    adapter = BreakerAdapter(failure_threshold=1)
    session.mount(f"{guarded.url}/", adapter)
    for server in guarded, other:
        session.get(f"{server.url}/status/500")
    assert list(adapter.group) == [guarded.url]
    with pytest.raises(requests.ConnectionError) as caught:
        session.get(guarded.url)
    assert (caught.value.request.url, caught.value.response) == (f"{guarded.url}/", None)


def test_the_inner_adapters_retries_are_one_call_and_never_repeat_a_rejection(session, server):
    session.mount("http://", HTTPAdapter(max_retries=urllib3.Retry(2, status_forcelist=[500])))
    breaker = guard(session, failure_threshold=1)[server.url]
    with pytest.raises(requests.exceptions.RetryError):
        session.get(f"{server.url}/status/500")
    with pytest.raises(tripcoil.CircuitOpenError):
        session.get(server.url)
    assert (len(server.requests), counts(breaker), breaker.stats().rejected) == (3, FAILURE, 1)


def test_an_adapter_that_is_mounted_later_is_guarded_unless_it_has_its_own_guard(session, server):
    group, own = guard(session), BreakerAdapter(name="own")
    session.mount(f"{server.url}/status/201", own)
    session.mount("http://", HTTPAdapter(max_retries=2))
    for each in session, pickle.loads(pickle.dumps(session)):
        each.mount(f"{server.url}/status/5", HTTPAdapter())
        for status in 200, 201, 503:
            each.get(f"{server.url}/status/{status}")
    assert (counts(group[server.url]), counts(own.group[server.url])) == ((2, 2, 0), (2, 0, 0))


def test_a_mounted_adapters_attributes_can_still_be_read(session):
    guard(session)
    session.mount("http://", inner := HTTPAdapter())
    assert session.get_adapter("http://shop.test").poolmanager is inner.poolmanager


def test_retries_that_run_out_on_throttling_are_nothing(session, server):
    session.mount("http://", HTTPAdapter(max_retries=urllib3.Retry(1, status_forcelist=[429])))
    group = guard(session)
    with pytest.raises(requests.exceptions.RetryError) as caught:
        session.get(f"{server.url}/status/429")
    assert (counts(group[server.url]), is_outage(caught.value)) == (IGNORED, False)


@pytest.mark.parametrize(
    "make", [lambda: io.BytesIO(b"data"), lambda: io.StringIO("data"), lambda: bytearray(b"data")]
)
@pytest.mark.filterwarnings("ignore::requests.exceptions.FileModeWarning")
def test_an_upload_is_sent_whole_again_after_a_redirect(session, scripted, make):
    group = guard(session)
    scripted.gives(Answer(307, headers={"Location": "/again"}), Answer(200))
    session.post(scripted.url, data=make(), timeout=30)
    assert (scripted.bodies, counts(group[scripted.url])) == ([b"data"] * 2, (2, 0, 0))


def test_a_file_that_cannot_be_read_is_no_outage(session, server):
    class Damaged(io.BytesIO):
        def read(self, size=-1):
            raise OSError(errno.EIO, "Input/output error")

    group = guard(session)
    with pytest.raises(requests.ConnectionError):
        session.post(f"{server.url}/hang", data=Damaged(b"data"))
    assert counts(group[server.url]) == IGNORED


def test_max_retries_reaches_the_inner_adapter(session, server):
    guard(session)
    adapter = session.get_adapter(server.url)
    adapter.max_retries = urllib3.Retry(1, status_forcelist=[500], raise_on_status=False)
    session.get(f"{server.url}/status/500")
    assert (len(server.requests), adapter.max_retries.total) == (2, 1)


def test_both_requests_of_digest_authentication_count(session, server):
    group = guard(session)
    session.get(f"{server.url}/digest/500", auth=requests.auth.HTTPDigestAuth("user", "word"))
    assert counts(group[server.url]) == (1, 1, 0)


def test_cookies_and_connections_are_kept(session, server):
    guard(session)
    first = session.get(f"{server.url}/status/200?Set-Cookie=a%3Db")
    session.get(server.url)
    assert session.cookies["a"] == "b"
    assert first.raw._pool.num_connections == 1
    assert pickle.loads(pickle.dumps(first)).content == b"first-rest"


@pytest.mark.parametrize("arguments", [{"timeout": (1, 2, 3)}, {"timeout": -1}])
def test_bad_arguments_are_the_callers_mistake(session, server, arguments):
    group = guard(session)
    with pytest.raises(ValueError, match="timeout"):
        session.get(server.url, **arguments)
    assert counts(group[server.url]) == IGNORED


def test_an_exhausted_pool_is_ignored(session, server):
    class Impatient(urllib3.HTTPConnectionPool):
        def urlopen(self, *arguments, **keywords):
            return super().urlopen(*arguments, **keywords, pool_timeout=0.01)

    inner = HTTPAdapter(pool_maxsize=1, pool_block=True)
    inner.poolmanager.pool_classes_by_scheme = {"http": Impatient}
    session.mount("http://", inner)
    group = guard(session)
    with session.get(f"{server.url}/body/length/pause", stream=True):
        with pytest.raises(urllib3.exceptions.EmptyPoolError):
            session.get(server.url)
        assert counts(group[server.url]) == IGNORED


def test_contradictory_lengths_are_the_servers_fault(session, server):
    group = guard(session)
    with pytest.raises(requests.exceptions.InvalidHeader):
        session.get(f"{server.url}/status/200?Content-Length=1,2")
    assert counts(group[server.url]) == FAILURE


@pytest.mark.parametrize(
    "read", [lambda raw: raw.read(), lambda raw: raw.data, lambda raw: io.TextIOWrapper(raw).read()]
)
def test_a_cut_is_seen_through_raw(session, server, read):
    group = guard(session)
    with pytest.raises(urllib3.exceptions.ProtocolError):
        read(session.get(f"{server.url}/body/length/cut", stream=True).raw)
    assert counts(group[server.url]) == FAILURE


def test_a_dropped_response_needs_no_collector(session, server):
    group = guard(session)
    gc.disable()
    try:
        session.get(f"{server.url}/body/length/pause", stream=True)
        assert counts(group[server.url]) == SUCCESS
    finally:
        gc.enable()


def test_shutting_a_stream_down_from_another_thread_is_no_failure(session, server):
    group = guard(session)
    response = session.get(f"{server.url}/body/chunked/pause", stream=True)
    chunks = response.iter_content(5)
    next(chunks)
    stopper = threading.Thread(target=response.raw.shutdown)
    stopper.start()
    with pytest.raises(requests.RequestException):
        next(chunks)
    stopper.join()
    assert counts(group[server.url]) == SUCCESS


def test_an_adapter_without_urllib3_is_judged_by_its_status(session):
    class Canned(BaseAdapter):
        def send(self, request, **arguments):
            response = requests.Response()
            response.status_code, response.raw = 200, io.BytesIO(b"canned")
            return response

        def close(self):
            pass

    session.mount("canned://", Canned())
    group = guard(session)
    assert session.get("canned://shelf/tin").content == b"canned"
    assert counts(group["canned://shelf"]) == SUCCESS


def test_a_guarded_session_can_be_pickled(session, server):
    guard(session, name="api", failure_threshold=1, statuses=iter([404]))
    with pickle.loads(pickle.dumps(session)) as copied:
        copied.get(f"{server.url}/status/404")
        assert copied.adapters["https://"].group[server.url].state == "open"


def test_misuse_is_refused(session):
    guard(session)
    with pytest.raises(ValueError, match="already guarded"):
        guard(session)
    with pytest.raises(TypeError, match="session must be"):
        guard(requests)
    with pytest.raises(TypeError, match="adapter must be"):
        BreakerAdapter("api")
