"""Simulated events whose metrics are easy to work out."""

from tests.fake_kafka import NOW
from tests.rig import Rig

FRAUD = "<img src=x>"


def events(truth, prediction, count=1, **more):
    return [{"y_true": truth, "y_pred": prediction, "model": "pets", **more}] * count


def pets(**settings):
    """Accuracy 0.7. Recall is 0.75 for cat, 0.8 for dog and 0 for owl, which is never predicted."""
    return Rig(**settings).send(
        *events("cat", "cat", 6),
        *events("cat", "dog", 2),
        *events("dog", "dog", 8),
        *events("dog", "cat", 2),
        *events("owl", "cat", 2),
    )


def incident(model="pets", cat="cat", fox="fox", healthy_again=0, baseline_period="30s"):
    """A minute at a recall of 0.9, then 20 seconds in which cats have 0.4 and pass for foxes."""
    rig = Rig(drift_step="1s", baseline_period=baseline_period)
    for age, right in zip(
        range(79 + healthy_again, -1, -1), [45] * 60 + [20] * 20 + [45] * healthy_again, strict=True
    ):
        more = {"model": model, "timestamp": NOW - age}
        rig.send(
            *events(cat, cat, right, **more),
            *events(cat, fox, 50 - right, **more),
            *events(fox, fox, 50, **more),
        )
    return rig


def crowd(size, **settings):
    """Every class is right three times. c007 is also taken for c009, and c002 for c003."""
    names = [f"c{number:03}" for number in range(size)]
    right = (event for name in names for event in events(name, name, 3))
    return Rig(**settings).send(*right, *events("c007", "c009", 9), *events("c002", "c003", 1))


def textbook(**settings):
    """For the class `sick`: TP 100, FN 5, FP 10 and TN 50."""
    cells = ("sick", "sick", 100), ("sick", "well", 5), ("well", "sick", 10), ("well", "well", 50)
    return Rig(**settings).send(*(event for cell in cells for event in events(*cell)))


def trade_off():
    """The prediction `next` is more accurate, and finds 0.1 of the fraud in place of 0.9."""
    cells = (FRAUD, FRAUD, FRAUD, 1), (FRAUD, FRAUD, "ok", 8), (FRAUD, "ok", "ok", 1)
    cells += ("ok", FRAUD, "ok", 19), ("ok", "ok", "ok", 171)
    return 20 * [
        event
        for truth, first, second, count in cells
        for event in events(truth, first, count, model="pay", next=second)
    ]


def loans():
    """Of `<b>f`, 20% are approved, with a TPR of 0.4 and an FPR of 0. Of `m`, 50%, 0.8 and 0.2."""
    counts = {"<b>f": (20, 30, 0, 50), "m": (40, 10, 10, 40), "[red]x": (1, 1, 1, 1)}
    return [
        event
        for sex, row in counts.items()
        for cell, count in zip(((1, 1), (1, 0), (0, 1), (0, 0)), row, strict=True)
        for event in events(*cell, count, sex=sex)
    ]
