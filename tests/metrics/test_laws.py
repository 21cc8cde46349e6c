"""What windows, segments, tallies and saved state rely on. Every family is held to it here."""

import numpy as np
import pytest

from streameval.counts.bucket import Bucket, dense
from streameval.counts.costs import Costs
from streameval.counts.index import Index, IndexSpec
from streameval.counts.indexed import tabulate
from streameval.counts.tables import FULL_DETAIL
from streameval.events.events import Events, Extras, Kind
from streameval.events.labels import LabelSpec
from streameval.events.vectors import Vectors
from streameval.metrics.metric_set import ALL_METRICS, metrics_for
from streameval.metrics.spec import MetricSpec

SIZE = 300
COSTS = Costs({0: {1: 5}, 1: {0: {"fixed": 2, "per-value": 0.5}}}, LabelSpec())


def simulated(kind, classes, extras):
    random, names = np.random.default_rng(0), [str(number) for number in range(classes)]
    vectors = [dict(zip(names, row, strict=True)) for row in random.dirichlet([1] * classes, SIZE)]
    columns = {
        "score": random.random(SIZE),
        "vector": Vectors.of(vectors),
        "value": random.choice([np.nan, -1, 3, 8], SIZE),
        "delay": random.exponential(900, SIZE),
        "weight": random.integers(1, 9, SIZE) / 4,
    }
    has_tags = "tags" in extras
    if has_tags:
        names = ["|".join(random.choice(names[:5], size % 4)) for size in range(classes)]
    regions = {"region": random.choice(["eu", "us"], SIZE).astype(object)}
    events = Events(
        kind=kind,
        labels=names,
        models=["m"],
        time=np.zeros(SIZE),
        model=np.zeros(SIZE, int),
        truth=random.integers(0, classes, SIZE),
        prediction=random.integers(0, classes, SIZE),
        extras=Extras(
            **{name: columns[name] for name in columns.keys() & {*extras, "delay"}},
            attributes=regions,
        ),
    )
    spec = IndexSpec(LabelSpec(multi_label=has_tags), segments=("region",), costs=COSTS)
    return Index(spec).number(events)


def families_of(events):
    """All that a model of its kind can have."""
    return metrics_for(MetricSpec(COSTS, at_fpr=("0.1",), multi_label=bool(events.tags)))


@pytest.fixture(
    params=[
        (2, ()),
        (2, ("score", "weight", "value")),
        (4, ("vector",)),
        (90, ("weight",)),
        (40, ("tags",)),
        (40, ("tags", "weight", "value")),
    ]
)
def shape(request):
    return request.param


@pytest.fixture(params=[Kind.PAIRS, Kind.PREDICTIONS, Kind.LABELLED])
def events(request, shape):
    return simulated(request.param, *shape)


def total(*parts):
    bucket = Bucket(FULL_DETAIL)
    for part in parts:
        bucket.add(families_of(part).count(part))
    return bucket


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for spec in ours:
        np.testing.assert_allclose(dense(ours[spec]), dense(theirs[spec]), err_msg=spec.stored_name)


def test_counts_add(events):
    parts = [events.take(rows) for rows in (slice(0, 1), slice(1, 40), slice(40, None))]
    assert_same(total(*parts).counts.tables, total(events).counts.tables)


def test_what_was_added_can_be_taken_out(events):
    bucket, rest = total(events), total(events.take(slice(100, None)))
    bucket.subtract(families_of(events).count(events.take(slice(0, 100))))
    assert_same(bucket.counts.tables, rest.counts.tables)


def test_the_values_of_a_segment_add_up_to_the_whole(events):
    tables = families_of(events).count(events).tables
    split = [spec for spec in tables if spec.by("region") in tables]
    assert split
    for spec in split:
        np.testing.assert_allclose(dense(tables[spec.by("region")]).sum(0), dense(tables[spec]))


def test_a_quicker_way_to_count_gives_the_same(shape):
    events = simulated(Kind.PAIRS, *shape)
    tables = families_of(events).count(events).tables
    for family in families_of(events).families:
        if Kind.PAIRS in family.kinds:
            slowly = tabulate(family.count(events), events)
            assert_same({spec: tables[spec] for spec in slowly}, slowly)


@pytest.mark.parametrize("buckets", [1, 3, 200])
def test_counting_all_buckets_at_once_gives_the_counts_of_each(events, buckets):
    keys = 10**9 + 7 * np.random.default_rng(0).integers(0, buckets, SIZE)
    by_key = families_of(events).count_by(events, keys)
    assert list(by_key) == sorted(set(keys))
    for key in list(by_key)[:10]:
        alone = families_of(events).count(events.take(keys == key))
        assert_same(by_key[key].tables, alone.tables)


def test_a_bucket_has_only_the_tables_that_its_own_events_give():
    events, keys = simulated(Kind.PAIRS, 2, ("score", "weight")), np.arange(SIZE) % 3
    events.weight[keys == 1] = 0
    for column in ("score", "confidence", "truth_score", "brier"):
        getattr(events.scores, column)[keys == 2] = np.nan
    for key, counts in families_of(events).count_by(events, keys).items():
        assert_same(counts.tables, families_of(events).count(events.take(keys == key)).tables)


def test_every_table_is_declared(events):
    for spec in families_of(events).count(events).tables:
        assert ALL_METRICS.tables[spec.name].kind is events.kind
