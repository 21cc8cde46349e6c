"""Simulated sets of tags."""

from random import Random

from tests.oracle import assert_tags_equal_sklearn

TAGS = {"spam": 0.3, "nsfw": 0.2, "hate speech": 0.1, "scam": 0.05}


def tagged(count, seed=0, missed=None, added=None, shares=TAGS):
    """By tag, `missed` and `added` have chances in place of the usual 10% and 2%."""
    random, missed, added = Random(seed), missed or {}, added or {}
    for _ in range(count):
        truth = [tag for tag, share in shares.items() if random.random() < share]
        chances = {
            tag: 1 - missed.get(tag, 0.1) if tag in truth else added.get(tag, 0.02)
            for tag in shares
        }
        prediction = [tag for tag, chance in chances.items() if random.random() < chance]
        random.shuffle(prediction)
        yield {"y_true": truth, "y_pred": prediction}


def sides(events):
    return [event["y_true"] for event in events], [event["y_pred"] for event in events]


def assert_right(report, events, **options):
    weights = [event["w"] for event in events] if "w" in events[0] else None
    assert_tags_equal_sklearn(report, *sides(events), weights, **options)


def counts(report):
    """By tag: tp, fp and fn."""
    return {name: (row.tp, row.fp, row.fn) for name, row in report.per_class.items()}
