"""Stats, events, history entries and hosts are frozen values."""

import copy
import dataclasses
import pickle
import pprint

import pytest

from tripcoil import Breaker, CallEvent, Host, State, StateEvent


def records():
    breaker = Breaker("db", failure_threshold=1)
    breaker.trip()
    return [breaker.stats(), breaker.history()[-1], Host("a", weight=2)]


@pytest.mark.parametrize("record", records(), ids=type)
def test_a_record_is_a_frozen_value(record):
    assert {pickle.loads(pickle.dumps(record)), copy.deepcopy(record)} == {record}
    field = dataclasses.fields(record)[0].name
    with pytest.raises(AttributeError, match="frozen"):
        setattr(record, field, None)
    with pytest.raises(AttributeError, match="frozen"):
        delattr(record, field)
    assert dataclasses.replace(record, **{field: "other"}) != record
    assert type(record)(**dataclasses.asdict(record)) == record
    assert pprint.pformat(record, width=10) == repr(record)


def test_a_record_shows_and_matches_its_fields():
    assert repr(Host("a")) == "Host(host='a', weight=1, backup=False)"
    match Host("a", 2):
        case Host(host, weight):
            assert (host, weight) == ("a", 2)
    with pytest.raises(TypeError, match="wieght"):
        Host("a", wieght=2)


def test_events_that_differ_in_detail_only_are_equal():
    breaker = Breaker()
    change = breaker, State.CLOSED, State.OPEN, "trip"
    assert StateEvent(*change, "OSError") == StateEvent(*change)
    assert CallEvent(breaker, None, 0.5, True) == CallEvent(breaker, None)
