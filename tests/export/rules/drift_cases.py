from functools import partial
from urllib.parse import quote_plus

from tests.export.rules.case import Case, alert, series

firm = partial(Case, "StreamevalDriftDetected", "critical")
provisional = partial(Case, "StreamevalDriftDetected", "warning")
ONSET = "1970-01-01 00:10:00 +0000 UTC"
ODD = 'a "b" \\ \n{{ 1 }} `.*` %s \ufffd \u2028 é'


def drifting(model="pets", label="cat", degraded=1, hold="+0x60", active=None, **more):
    gauge = partial(series, model=model, **more)
    rows = [
        gauge("model_state", f"{degraded}{hold}", state="degraded"),
        gauge("model_state", f"{1 - degraded}{hold}", state="shifted"),
        gauge("drift_cause_info", f"1{hold}", true_class=label, predicted_class="fox"),
        gauge("drift_active", 0, signal="miss", label="dog"),
    ]
    for signal, name, expected, observed in [
        ("miss", label, 0.1, 0.48),
        ("error", "", 0.05, 0.09),
        ("false_positive", "fox", 0.01, 0.06),
    ]:
        rows += [
            gauge("drift_active", active or f"1{hold}", signal=signal, label=name),
            gauge("drift_onset_timestamp_seconds", f"600{hold}", signal=signal, label=name),
            gauge("drift_expected_ratio", f"{expected}{hold}", signal=signal, label=name),
            gauge("drift_observed_ratio", f"{observed}{hold}", signal=signal, label=name),
        ]
    return rows


def page(model="pets", label="cat", end="", url="http://a/", **more):
    summary = (
        f'Model "{model}" has drifted. Misses of "{label}" rose from 10% to 48%.'
        ' Errors rose from 5% to 9%. False positives of "fox" rose from 1% to 6%.'
        f' The mistake that grew most: "{label}" predicted as "fox".{end}'
        f" It began at {ONSET}. See {url}#model={quote_plus(model)}"
    )
    return alert(summary, model=model, **more)


def changed(prefix, active=1, degraded=1, frozen=0, **labels):
    gauge = partial(series, model="pets")
    values = {"active": active, "onset_timestamp_seconds": 600}
    values |= {"expected_ratio": 0.03, "observed_ratio": 0.5}
    rows = [gauge(f"{prefix}_{name}", value, **labels) for name, value in values.items()]
    return [*rows, gauge("model_state", degraded, state="degraded"), gauge("shift_frozen", frozen)]


def told(text):
    return [alert(f"{text} It began at {ONSET}. See http://a/#model=pets", model="pets")]


segment = partial(changed, "segment_drift", segment="region", segment_value=ODD)
shift = partial(changed, "shift", signal="prediction_share", label="cat")
IN_SEGMENT = (
    f'Model "pets" has drifted in a segment. Errors for region "{ODD}" rose from 3% to 50%.'
)
CATS = ' Predictions of "cat" went from 3% to 50%.'
URL = "https://quality.example/"
LINKED = ("--page-url", URL)
LEARNING = " The baseline is still being learned."
CASES = [
    firm(
        "three signals on two replicas are one alert",
        drifting() + drifting(instance="b"),
        [page(url=URL)],
        flags=LINKED,
    ),
    firm("at once", drifting(active="0x29 1"), [page()]),
    firm(
        "each model has its own numbers",
        drifting() + drifting("zoo", "yak"),
        [page(), page("zoo", "yak")],
    ),
    firm(
        "namespaces stay apart",
        drifting(namespace="live") + drifting(label="yak", namespace="trial"),
        [page(namespace="live"), page(label="yak", namespace="trial")],
    ),
    firm("failed scrapes don't end it", drifting(hold="+0x27 stale"), [page()]),
    firm("names stay text", drifting(ODD, ODD), [page(ODD, ODD)]),
    firm("a job of any name", drifting(job="pods"), [page(job="pods")]),
    firm("--job leaves other jobs out", drifting(job="pods"), flags=("--job", "eval")),
    firm(
        "one degraded replica is enough",
        drifting() + drifting(degraded=0, instance="b"),
        [page(url=URL)],
        flags=LINKED,
    ),
    firm(
        "two classes tell each mistake once",
        [row for row in drifting() if "dog" not in row["series"]],
        [(page()[0], page()[1].replace(' False positives of "fox" rose from 1% to 6%.', ""))],
    ),
    firm("healthy", drifting(active="0x60")),
    firm("cleared for half an hour", drifting(active="1+0x9 0x50"), minute=41),
    firm("a short pause is no end", drifting(active="1+0x9 0x50"), [page()], minute=38),
    provisional("while learning", drifting(degraded=0), [page(end=LEARNING)]),
    provisional(
        "only the learning replica is in alarm",
        drifting(active="0x60") + drifting(degraded=0, instance="b"),
        [page(end=LEARNING, url="http://b/")],
    ),
    provisional("healthy", drifting(degraded=0, active="0x60")),
    Case("StreamevalSegmentDrift", "critical", "one value", segment(), told(IN_SEGMENT)),
    Case("StreamevalSegmentDrift", "critical", "healthy", segment(active=0)),
    Case(
        "StreamevalSegmentDrift",
        "warning",
        "while learning",
        segment(degraded=0),
        told(IN_SEGMENT + LEARNING),
    ),
    Case("StreamevalSegmentDrift", "warning", "healthy", segment(degraded=0, active=0)),
    Case(
        "StreamevalOutputFrozen",
        "critical",
        "even while learning",
        shift(degraded=0, frozen=1),
        told('The output of model "pets" is frozen.' + CATS),
    ),
    Case("StreamevalOutputFrozen", "critical", "only shifted", shift()),
    Case(
        "StreamevalOutputShifted",
        "warning",
        "one class",
        shift(),
        told('The output of model "pets" has shifted.' + CATS),
    ),
    Case("StreamevalOutputShifted", "warning", "frozen, which pages instead", shift(frozen=1)),
]
