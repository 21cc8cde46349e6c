"""What a real Debezium wrote, read one message at a time and then in batches."""

import pytest

from tests.decode import debezium
from tests.decode.debezium.scenarios import NOON
from tests.decode.test_decoder import cells
from tests.fake_kafka import Message
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

#: After the fixtures were recorded, since each has the time of its change.
LATER = 2_000_000_000
ROUNDS = 3


def read(name, rig=None, **settings):
    rig = rig or Rig(**settings)
    for _ in range(ROUNDS):
        rig.send(
            *(Message(record.value, key=record.key) for record in debezium.load(name)), now=LATER
        )
    return rig


def each_time(counts):
    return {key: ROUNDS * count for key, count in counts.items()}


def refusals(rig):
    return {w.code: w.message for w in rig.status(LATER).snapshot.caveats if w.withholds}


@pytest.mark.parametrize("name", ["life", "life_bare", "mongodb", "mongodb_bare"])
def test_the_life_of_a_row(name):
    rig = read(name, time_field="at")
    assert cells(rig) == each_time({("cat", "cat"): 1, ("cat", "dog"): 1, ("dog", "dog"): 1})
    assert rig.rejected == each_time({"tombstone": 1})
    assert rig.ignored == ROUNDS * 3
    assert rig.engine.models["events"].times.end == pytest.approx(NOON.timestamp() + 3, abs=1e-3)


@pytest.mark.parametrize("name", ["flattened", "flattened_bare", "life_default_identity_bare"])
def test_without_the_row_before_an_update_counts_again_and_is_refused(name):
    once = Rig().send(
        *(Message(record.value, key=record.key) for record in debezium.load(name)), now=LATER
    )
    assert "25% of the events" in refusals(once)["repeated_rows"]
    rig = read(name)
    assert cells(rig) == each_time({("cat", "cat"): 1, ("cat", "dog"): 2, ("dog", "dog"): 1})
    assert rig.ignored == ROUNDS * 2


@pytest.mark.parametrize("name", ["flattened", "life_default_identity_bare"])
def test_a_join_then_counts_each_row_once(name):
    rig = read(name, JoinRig(labels_topic=("events",), time_field="at"))
    assert cells(rig) == {("cat", "cat"): 1, ("cat", "dog"): 1, ("dog", "dog"): 1}


@pytest.mark.parametrize(
    "name", ["numeric", "numeric_no_scale", "numeric_as_string_bare", "numeric_as_double_bare"]
)
def test_decimals(name):
    rig = read(name, confidence_field="score", exact_labels=True)
    assert cells(rig) == each_time({("1", "1"): 1, ("0", "1"): 1, ("0", "0"): 1, ("-1", "200"): 1})
    assert rig.report().calibration_error == pytest.approx((0.0269 + 0.5 + 1 - 0.0128) / 4)
    assert "encoded_decimals" not in refusals(rig)


@pytest.mark.parametrize("name", ["numeric_bare", "numeric_no_scale_bare"])
def test_decimals_without_their_schema_are_refused(name):
    assert "decimal.handling.mode" in refusals(read(name))["encoded_decimals"]


@pytest.mark.parametrize("name", ["times", "times_nanoseconds", "times_connect"])
@pytest.mark.parametrize(
    ("column", "time"),
    [("day", 20447 * 86_400), *((key, NOON.timestamp()) for key in ("at_ms", "at_us", "at"))],
)
def test_times(name, column, time):
    times = read(name, time_field=column).engine.models["events"].times
    assert times == pytest.approx((time, time + 86_400), abs=1e-3, rel=0)


def test_a_date_without_its_schema_is_refused():
    assert "may be days" in refusals(read("times_bare", time_field="day"))["doubtful_times"]


def test_a_default_that_may_stand_for_null_is_refused():
    assert "replace.null.with.default=false" in refusals(read("default"))["default_as_label"]


def test_that_refusal_goes_through_tallies_and_an_unknown_one_costs_no_count():
    tallies = tallied([record.value for record in debezium.load("default")[:1]], now=LATER)
    assert "default_as_label" in refusals(ReaderRig().send(*tallies, now=LATER))
    newer = [tally.replace(b"default_as_label", b"of_the_future") for tally in tallies]
    reader = ReaderRig().send(*newer, now=LATER)
    assert reader.rejected == {}
    assert cells(reader) == {("legit", "legit"): 1}


def test_a_null_ends_that_refusal():
    labelled, unlabelled, _ = (record.value for record in debezium.load("default_null_kept"))
    rig = Rig().send(labelled, now=LATER)
    assert "default_as_label" in refusals(rig)
    assert "default_as_label" not in refusals(rig.send(unlabelled, now=LATER))


@pytest.mark.parametrize("name", ["toast", "toast_bare"])
def test_an_unchanged_large_value_is_no_label(name):
    rig = read(name)
    assert cells(rig) == each_time({("electronics/computers/accessories/keyboards", "cat"): 1})
    assert rig.ignored == ROUNDS


def test_nor_is_it_one_outside_a_change():
    rig = Rig().send({"y_true": "__debezium_unavailable_value", "y_pred": 1})
    assert rig.rejected == {"missing_field": 1}


@pytest.mark.parametrize("name", ["jsonb", "jsonb_bare"])
def test_json_in_a_column(name):
    paths = {"truth_field": "result.y_true", "prediction_field": "result.y_pred"}
    rig = read(name, score_field="scores", **paths)
    assert cells(rig) == each_time({("cat", "cat"): 1, ("cat", "dog"): 1})
    assert rig.report().brier_score == pytest.approx((0.25**2 + 0.6**2) / 2)


def test_the_types_in_a_key():
    assert list(read("key", model_field="@key.day").engine.models) == ["2025-12-25"]
    assert list(read("key", model_field="@key.id").engine.models) == ["1001"]
