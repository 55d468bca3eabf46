"""botocore, against a local server, with dummy keys."""

import base64
import contextlib
import functools
import io
import pickle
import zlib
from types import SimpleNamespace

import boto3.s3.transfer
import botocore.session
import gevent
import pytest
from botocore import exceptions
from botocore.config import Config
from botocore.retries.standard import RetryHandler
from botocore.stub import Stubber

import tripcoil
from tripcoil.botocore import guard, is_outage

from .clients import FAILURE, IGNORED, NOTHING_YET, SUCCESS, counts
from .scripted import AWS_EVENTS, CUT, DROP, HANG, PAUSE, Answer, aws_event

OK = Answer(200, {})
OBJECT = {"Bucket": "bucket", "Key": "key"}
session = functools.cache(botocore.session.Session)


def refusal(code, status=400):
    return Answer(status, {"__type": f"com.amazonaws#{code}", "message": "no"})


FAULT = refusal("InternalServerError", 500)


@pytest.fixture
def connect(scripted, request):
    def connect(
        service="dynamodb", url=scripted.url, tries=1, mode="legacy", timeout=30, **options
    ):
        client = session().create_client(
            service,
            region_name="us-east-1",
            endpoint_url=url,
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
            config=Config(
                retries={"total_max_attempts": tries, "mode": mode}, read_timeout=timeout
            ),
        )
        request.addfinalizer(client.close)
        group = guard(client, **options)
        return client, group if "key" in options else group[url]

    return connect


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (refusal("ProvisionedThroughputExceededException"), IGNORED),
        (refusal("ThrottlingException"), IGNORED),
        (refusal("RequestLimitExceeded"), IGNORED),
        (refusal("RequestThrottled", 403), IGNORED),
        (refusal("SlowDown", 503), IGNORED),
        (refusal("RequestLimitExceeded", 503), IGNORED),
        (refusal("TransactionInProgressException"), IGNORED),
        (refusal("ValidationException", 500), FAILURE),
        (refusal("RequestTimeout"), FAILURE),
        (refusal("InternalServerError", 500), FAILURE),
        (refusal("InternalServiceException"), FAILURE),
        (refusal("ServiceUnavailableError"), FAILURE),
        (Answer(502, b"<html>"), FAILURE),
        (refusal("ContinuousBackupsUnavailableException"), SUCCESS),
        (refusal("QueryTimeoutException"), SUCCESS),
        (refusal("ValidationException"), SUCCESS),
        (refusal("ConditionalCheckFailedException"), SUCCESS),
        (refusal("ResourceNotFoundException"), SUCCESS),
        (refusal("ItemCollectionSizeLimitExceededException"), SUCCESS),
        (refusal("LimitExceededException", 409), SUCCESS),
        (refusal("AccessDeniedException", 403), SUCCESS),
    ],
)
def test_an_error_counts_by_its_code_and_status(connect, scripted, answer, outcome):
    client, breaker = connect()
    scripted.gives(answer)
    with pytest.raises(exceptions.ClientError) as caught:
        client.list_tables()
    assert counts(breaker) == outcome
    assert is_outage(caught.value) == (outcome == FAILURE)


def test_statuses_can_name_throttling_as_a_429(connect, scripted):
    client, breaker = connect(statuses={429})
    scripted.gives(refusal("ThrottlingException"))
    with pytest.raises(exceptions.ClientError):
        client.list_tables()
    assert (breaker.name, counts(breaker)) == (f"dynamodb[{scripted.url}]", FAILURE)


@pytest.mark.parametrize("answer", [HANG, DROP, Answer(200, [b"{", CUT]), None])
def test_a_lost_answer_is_a_failure(connect, scripted, refused, answer):
    url = scripted.url if answer else refused
    client, breaker = connect(url=url, timeout=0.1 if answer is HANG else 30)
    scripted.gives(answer)
    with pytest.raises(exceptions.BotoCoreError) as caught:
        client.list_tables()
    assert (counts(breaker), is_outage(caught.value)) == (FAILURE, True)


def test_an_answer_that_cannot_be_parsed_is_a_failure(connect, scripted):
    client, breaker = connect("sts")
    scripted.gives(Answer(200, b"not XML"))
    with pytest.raises(Exception, match="Unable to parse"):
        client.get_caller_identity()
    assert counts(breaker) == FAILURE


def test_s3s_error_inside_a_200_is_a_failure(connect, scripted):
    client, breaker = connect("s3")
    scripted.gives(Answer(200, b"<Error><Code>InternalError</Code></Error>"))
    with pytest.raises(exceptions.ClientError) as caught:
        client.copy_object(**OBJECT, CopySource="bucket/other")
    assert (counts(breaker), is_outage(caught.value)) == (FAILURE, True)


def test_what_sends_nothing_is_no_call(connect):
    client, breaker = connect("s3")
    breaker.trip()
    with pytest.raises(exceptions.ParamValidationError) as caught:
        client.get_object()
    assert not is_outage(caught.value)
    assert "Signature" in client.generate_presigned_url("get_object", OBJECT)
    with Stubber(client) as stubber:
        stubber.add_response("list_buckets", {})
        client.list_buckets()
    assert (counts(breaker), breaker.stats().rejected) == (NOTHING_YET, 0)


@pytest.mark.parametrize("error", [ZeroDivisionError, OSError, TimeoutError])
def test_an_upload_that_raises_is_the_callers_mistake(connect, scripted, error):
    class Upload(io.BytesIO):
        def read(self, size=-1):
            if sending:
                raise error
            return super().read(size)

    sending = []
    client, breaker = connect("s3")
    client.meta.events.register("before-send", lambda **_: sending.append(True))
    scripted.gives(OK)
    with pytest.raises(exceptions.HTTPClientError):
        client.put_object(**OBJECT, Body=Upload(b"data"))
    assert counts(breaker) == IGNORED


def test_an_upload_is_sent_whole_at_each_try(connect, scripted):
    client, _ = connect("s3", tries=2)
    scripted.gives(Answer(500), Answer(200))
    client.put_object(**OBJECT, Body=io.BytesIO(b"data"))
    assert scripted.bodies == [b"data"] * 2


def test_the_clients_own_rate_limit_is_not_the_servers_slowness(
    connect, scripted, clock, monkeypatch
):
    def wait(bucket):
        clock.now += 10

    monkeypatch.setattr("botocore.retries.bucket.TokenBucket.acquire", wait)
    client, breaker = connect(tries=2, mode="adaptive", slow_call=1, clock=clock)
    scripted.gives(refusal("ThrottlingException"), OK)
    client.list_tables()
    assert (clock.now, breaker.stats().slow, counts(breaker)) == (10, 0, (1, 0, 1))


@pytest.mark.parametrize(("change", "outcome"), [(0, SUCCESS), (1, IGNORED)])
def test_dynamodbs_wrong_checksum_is_no_success(connect, scripted, change, outcome):
    client, breaker = connect()
    scripted.gives(Answer(200, b"{}", {"x-amz-crc32": zlib.crc32(b"{}") + change}))
    with contextlib.suppress(exceptions.ChecksumError):
        client.list_tables()
    assert counts(breaker) == outcome


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.parametrize(("body", "outcome"), [(b"right", SUCCESS), (b"wrong", IGNORED)])
def test_a_downloads_wrong_checksum_is_no_success(connect, scripted, size, body, outcome):
    client, breaker = connect("s3")
    checksum = base64.b64encode(zlib.crc32(b"right").to_bytes(4)).decode()
    scripted.gives(Answer(200, body, {"x-amz-checksum-crc32": checksum}))
    download = client.get_object(**OBJECT)["Body"]
    with contextlib.suppress(exceptions.FlexibleChecksumError):
        download.read() if size is None else list(download.iter_chunks(size))
    assert counts(breaker) == outcome


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
@pytest.mark.parametrize("kind", ["CircuitOpenError", "BulkheadFullError"])
def test_a_rejection_is_both_errors_and_is_not_retried(connect, scripted, mode, kind):
    client, breaker = connect(tries=3, mode=mode, max_concurrent=1)
    with breaker, pytest.raises(exceptions.EndpointConnectionError) as caught:
        if kind == "CircuitOpenError":
            breaker.trip(12)
        client.list_tables()
    assert (breaker.stats().rejected, scripted.requests) == (1, [])
    assert not is_outage(caught.value)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, getattr(tripcoil, kind))
        assert isinstance(error, exceptions.EndpointConnectionError)
        assert (error.name, error.kwargs) == (breaker.name, {"endpoint_url": scripted.url})
        assert str(error).startswith("breaker")


@pytest.mark.parametrize("failure", [FAULT, DROP])
@pytest.mark.parametrize(("last", "outcome"), [(OK, (1, 1, 2)), (FAULT, (0, 1, 3))])
def test_an_operations_tries_are_one_failure(connect, scripted, failure, last, outcome):
    client, breaker = connect(tries=4, failure_threshold=2, max_concurrent=1)
    scripted.gives(failure, failure, failure, last)
    with contextlib.suppress(exceptions.ClientError):
        client.list_tables()
    assert (len(scripted.requests), counts(breaker), breaker.state) == (4, outcome, "closed")


@pytest.mark.parametrize("cooldown", [0.5, 30])
@pytest.mark.parametrize("mode", ["legacy", "standard"])
@pytest.mark.parametrize("answer", [FAULT, DROP])
def test_the_call_that_trips_keeps_its_own_error(connect, scripted, clock, mode, answer, cooldown):
    client, _ = connect(tries=3, mode=mode, failure_threshold=1, cooldown=cooldown, clock=clock)
    scripted.gives(answer)
    with pytest.raises((exceptions.ClientError, exceptions.ConnectionClosedError)):
        client.list_tables()
    assert len(scripted.requests) == 1


@pytest.mark.parametrize(("cooldown", "waits"), [(1, 1), (30, 0)])
def test_a_retry_is_cancelled_only_if_its_wait_cannot_help(
    connect, scripted, clock, monkeypatch, cooldown, waits
):
    def sleep(seconds):
        clock.now += 1

    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=sleep))
    client, breaker = connect(tries=2, failure_threshold=1, cooldown=cooldown, clock=clock)
    scripted.gives(FAULT, OK)
    with contextlib.suppress(exceptions.ClientError):
        client.list_tables()
    assert (clock.now, counts(breaker), breaker.stats().rejected) == (waits, (waits, 1, 0), 0)


def test_each_page_is_a_call(connect, scripted):
    client, breaker = connect()
    scripted.gives(Answer(200, {"LastEvaluatedTableName": "one"}), FAULT)
    with pytest.raises(exceptions.ClientError):
        list(client.get_paginator("list_tables").paginate())
    assert counts(breaker) == (1, 1, 0)


@pytest.mark.parametrize(("operation", "slow"), [("receive_message", 0), ("purge_queue", 1)])
def test_a_long_poll_is_not_a_slow_call(connect, scripted, clock, operation, slow):
    client, breaker = connect("sqs", slow_call=1, clock=clock)
    client.meta.events.register("before-send", lambda **_: setattr(clock, "now", 20))
    scripted.gives(OK, DROP)
    getattr(client, operation)(QueueUrl=f"{scripted.url}/queue")
    assert breaker.stats().slow == slow
    with pytest.raises(exceptions.BotoCoreError):
        getattr(client, operation)(QueueUrl=f"{scripted.url}/queue")
    assert counts(breaker) == (1, 1, 0)


@pytest.mark.parametrize(("answer", "state"), [(OK, "closed"), (FAULT, "open")])
def test_a_long_poll_passes_as_a_probe_only_by_its_answer(connect, scripted, clock, answer, state):
    def hold(**_):
        seen.append(breaker.state)
        clock.now += 20

    client, breaker = connect("sqs", slow_call=1, clock=clock)
    client.meta.events.register("before-send", hold)
    breaker.trip(1)
    clock.now, seen = 1, []
    scripted.gives(answer)
    with contextlib.suppress(exceptions.ClientError):
        client.receive_message(QueueUrl=f"{scripted.url}/queue")
    assert (seen, breaker.state) == (["half_open"], state)


def test_a_long_poll_that_probes_keeps_no_other_call_out(connect, scripted, clock, patience):
    def meanwhile(**_):
        patience(0)
        client.list_queues()

    client, breaker = connect("sqs", clock=clock)
    client.meta.events.register("response-received.sqs.ReceiveMessage", meanwhile)
    breaker.trip(1)
    clock.now = 1
    scripted.gives(OK)
    client.receive_message(QueueUrl=f"{scripted.url}/queue")
    assert (breaker.state, counts(breaker)[:2]) == ("closed", (2, 0))


def test_every_long_poll_that_botocore_lists_is_known():
    for names in getattr(RetryHandler, "_LONG_POLLING_OPERATIONS", {}).values():
        assert names <= tripcoil.botocore._LONG_POLLS


@pytest.mark.parametrize(
    ("kind", "outcome"), [(gevent.Timeout, FAILURE), (KeyboardInterrupt, IGNORED)]
)
def test_an_interrupted_try_is_recorded_at_once(connect, kind, outcome):
    def interrupt(**_):
        raise kind

    client, breaker = connect()
    client.meta.events.register("before-send", interrupt)
    with pytest.raises(kind) as caught:
        client.list_tables()
    assert (caught.type, counts(breaker)) == (kind, outcome)


@pytest.mark.parametrize(("code", "expected"), [("InternalFailure", True), ("Throttling", False)])
def test_is_outage_sees_through_a_waiter(connect, scripted, code, expected):
    client, _ = connect()
    scripted.gives(refusal(code))
    with pytest.raises(exceptions.WaiterError) as caught:
        client.get_waiter("table_exists").wait(TableName="table")
    assert is_outage(caught.value) is expected


@pytest.mark.parametrize(("status", "outcome"), [(503, FAILURE), (403, SUCCESS)])
def test_a_transfer_is_guarded(connect, scripted, status, outcome):
    client, breaker = connect("s3")
    scripted.gives(Answer(status))
    with boto3.s3.transfer.S3Transfer(client) as transfer:
        with pytest.raises(boto3.exceptions.S3UploadFailedError) as caught:
            transfer.upload_file(__file__, "bucket", "key")
        assert (counts(breaker), is_outage(caught.value)) == (outcome, outcome == FAILURE)
        breaker.trip()
        with pytest.raises(tripcoil.CircuitOpenError):
            transfer.upload_file(__file__, "bucket", "key")


READS = {
    "whole": lambda body: body.read(),
    "chunks": lambda body: b"".join(body.iter_chunks(2)),
    "buffered": lambda body: io.BufferedReader(body).read(99),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("answer", [Answer(200, b"first"), Answer(200, [b"fir", b"st"])])
def test_a_download_counts_when_it_ends(connect, scripted, read, answer):
    client, breaker = connect("s3")
    scripted.gives(answer)
    body = client.get_object(**OBJECT)["Body"]
    assert counts(breaker) == NOTHING_YET
    assert (read(body), counts(breaker)) == (b"first", SUCCESS)


@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("answer", [Answer(200, b"first", missing=5), Answer(200, [b"first", CUT])])
def test_a_download_that_is_cut_fails(connect, scripted, read, answer):
    client, breaker = connect("s3")
    scripted.gives(answer)
    with pytest.raises(exceptions.BotoCoreError) as caught:
        read(client.get_object(**OBJECT)["Body"])
    assert (counts(breaker), is_outage(caught.value)) == (FAILURE, True)


@pytest.mark.parametrize("ending", ["closed", "neglected"])
def test_a_download_that_is_not_read_gives_up_its_place(connect, scripted, patience, ending):
    client, breaker = connect("s3", max_concurrent=1)
    scripted.gives(Answer(200, [b"first", PAUSE]), Answer(200))
    body = client.get_object(**OBJECT)["Body"]
    body.close() if ending == "closed" else patience(0)
    client.get_object(**OBJECT)
    body.close()
    assert counts(breaker)[:2] == (2, 0)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        (aws_event("event", "messageStop", {}), SUCCESS),
        (aws_event("exception", "validationException", {}), SUCCESS),
        (aws_event("exception", "throttlingException", {}), IGNORED),
        (aws_event("exception", "modelStreamErrorException", {}), FAILURE),
        (aws_event("exception", "serviceUnavailableException", {}), FAILURE),
        (aws_event("exception", "newerThanTheModelException", {}), FAILURE),
        (CUT, FAILURE),
    ],
    ids=range(7),
)
def test_an_event_stream_counts_by_its_end(connect, scripted, ending, outcome):
    client, breaker = connect("bedrock-runtime")
    scripted.gives(Answer(200, [aws_event("event", "messageStart", {}), ending], AWS_EVENTS))
    events = iter(client.converse_stream(modelId="m")["stream"])
    assert (next(events), counts(breaker)) == ({"messageStart": {}}, NOTHING_YET)
    try:
        list(events)
    except Exception as error:
        assert is_outage(error) == (outcome == FAILURE)
    assert counts(breaker) == outcome


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("modelNotReadyException", False),
        ("ServiceFailureException", True),
        ("SessionStreamingException", True),
        ("SessionTimeoutException", False),
        ("CSVParsingError", False),
    ],
)
def test_other_services_events_count_by_their_names(code, expected):
    assert is_outage(exceptions.EventStreamError({"Error": {"Code": code}}, "Any")) is expected


def test_a_key_function_gets_the_request(connect, scripted):
    client, group = connect(key=lambda request: request.headers["X-Amz-Target"])
    scripted.gives(OK)
    client.list_tables()
    assert counts(group["DynamoDB_20120810.ListTables"]) == SUCCESS


def test_other_clients_of_the_session_are_untouched(connect, scripted):
    connect(name="other")[1].trip()
    client, breaker = connect()
    scripted.gives(OK)
    client.list_tables()
    assert counts(breaker) == SUCCESS


def test_misuse_is_refused(connect):
    with pytest.raises(ValueError, match="already guarded"):
        guard(connect()[0])
    with pytest.raises(TypeError, match=r"must be a boto3 client.*not botocore\.session\.Session"):
        guard(session())
