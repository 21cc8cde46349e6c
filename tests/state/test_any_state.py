"""Whatever a model has counted can be saved, and is the same when it is loaded."""

import tempfile
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.state.format import pack, unpack
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig
from tests.reports import differences
from tests.rig import Rig
from tests.services.topics import pairs
from tests.state.fixtures import stored
from tests.tally.rig import ReaderRig, tallied

ODD_LABELS = [True, 2**70, -1, "\u00fc", "a/b", "__other__", "x" * 256, "\0", "\U0001f600", "not 1"]
WEIGHTS = [(1,), (0, 1), (0,), (0.1, 3.7), (5e-324, 1e-170), (1e30,), (1e-30, 1e30), (None, 2)]
SCORES = [(None,), (0, 1), (5e-324, 0.5, 1 - 1e-16), ({"0": 1, "1": 0}, {"2": 0.3}, 0.2)]
SEGMENTS = [("a",), (None, True, 1.5, "\ud800", "__other__", [1]), tuple(range(2, 9))]

configurations = st.fixed_dictionaries(
    {
        "window": st.sampled_from([("5m",), ("1s", "1d"), ("1h", 7)]),
        "drift_step": st.sampled_from([20, 100, "10s"]),
        "baseline_events": st.sampled_from([1, 500]),
        "weight_field": st.sampled_from([None, "w"]),
        "score_field": st.sampled_from([None, "p"]),
        "segment": st.sampled_from([(), ("s",)]),
        "max_classes": st.sampled_from([2, 1000]),
        "max_segment_values": st.just(4),
        # As a shell passes a byte that is not UTF-8.
        "baseline_tag": st.sampled_from(["", "v\udcff"]),
    }
)
#: Each phase has its own classes and error rate, so classes come late and alarms start and end.
phasees = st.fixed_dictionaries(
    {
        "size": st.sampled_from([1, 30, 600]),
        "classes": st.lists(st.sampled_from([0, 1, 2, 3, *ODD_LABELS]), min_size=1, max_size=4),
        "errors": st.sampled_from([0, 0.1, 1]),
        "weights": st.sampled_from(WEIGHTS),
        "scores": st.sampled_from(SCORES),
        "segments": st.sampled_from(SEGMENTS),
        "times": st.sampled_from([None, (0, 1e-300), (NOW, NOW + 200)]),
    }
)


def events(number, size, classes, errors, weights, scores, segments, times):
    random = Random(number)
    for n in range(size):
        truth = random.choice(classes)
        yield {
            "id": random.randrange(1000),
            "y_true": truth,
            "y_pred": random.choice([*classes, 0]) if random.random() < errors else truth,
            "w": random.choice(weights),
            "p": random.choice(scores),
            "s": random.choice(segments),
            "ts": random.choice(times) if times else NOW - 600 * (5 - number) + n,
        }


def directly(rig, batch, _):
    rig.send(*batch)


def in_a_join(rig, batch, _):
    rig.send(*batch[::2]).label(*batch).send(*batch[1::2])


def through_tallies(rig, batch, configuration):
    rig.send(*tallied(batch, **configuration))
    assert not [reject for reject in rig.examples if reject.topic == "tallies"]


@pytest.mark.slow
@pytest.mark.parametrize("count", [directly, in_a_join, through_tallies])
@settings(max_examples=25)
@given(configuration=configurations, stream=st.lists(phasees, min_size=1, max_size=5))
def test_any_events_then_save_and_load(count, configuration, stream):
    """It is loaded anew after each phase, and must go on as one that never stopped."""
    kind = {directly: Rig, in_a_join: JoinRig, through_tallies: ReaderRig}[count]
    if count is through_tallies:
        configuration = configuration | {"window": ("5m",)}
    steady = kind(**configuration)
    with tempfile.TemporaryDirectory() as directory:
        for number, phase in enumerate(stream):
            batch = list(events(number, **phase))
            count(steady, batch, configuration)
            with kind(Path(directory), **configuration) as rig:
                count(rig, batch, configuration)
        with kind(Path(directory), **configuration) as rig:
            assert list(differences(rig.document(), stored(steady.document()), 1e-12)) == []


def test_a_class_that_comes_after_the_baseline_is_complete(tmp_path):
    random = Random(0)
    with Rig(tmp_path, baseline_events=2000, drift_step=100) as rig:
        for classes in (3, 4):
            truths = [random.randrange(classes) for _ in range(4000)]
            rig.send(*pairs(truths, truths))
    with Rig(tmp_path, baseline_events=2000, drift_step=100) as loaded:
        assert loaded.report().events == 8000
        assert loaded.document()["models"]["events"]["baseline"]["per_class"]["3"]["recall"] == 1


@pytest.mark.parametrize("value", [np.float64(0.5), np.float32(0.5), np.int64(7), np.True_])
def test_a_numpy_scalar_is_stored_as_its_number(value):
    assert unpack(pack([value]), list) == [value]
