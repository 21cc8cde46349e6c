from functools import partial

from tests.export.rules.case import Case, alert, series
from tests.export.rules.drift_cases import ODD, ONSET, drifting, shift

paging = partial(Case, "StreamevalIncident", "critical")
warning = partial(Case, "StreamevalIncident", "warning")
COMMAND = "streameval explain --model 'a b'"


def gauges(hold="+0x60", **more):
    gauge = partial(series, model="pets", **more)
    values = {"start_timestamp_seconds": 600, "events": 2_000_000}
    values |= {"observed_events": 480, "expected_events": 99.6}
    rows = [gauge(f"incident_{name}", f"{value}{hold}") for name, value in values.items()]
    return [*rows, gauge("incident_info", f"1{hold}", finding=ODD, command=COMMAND)]


def told(link="See http://a/", **more):
    summary = (
        f'Model "pets" has an incident. {ODD}: 480 of 2000000, where the baseline expects 100.'
        f" It began at {ONSET}. {link}#model=pets\n{COMMAND}"
    )
    return [alert(summary, model="pets", **more)]


POD = {"namespace": "ml", "pod": "eval-0", "instance": "10.0.0.1:80"}
FORWARD = "After kubectl port-forward -n ml eval-0 8464:80, see http://localhost:8464/"
BELOW = [
    series("class_recall_upper_bound", 0.5, model="pets", window="5m", label="cat"),
    series("model_state", 1, model="pets", state="degraded"),
]
MISSED = 'Model "pets" has an incident. Recall of "cat" is below its target of 0.8.'
CASES = [
    paging("at once", drifting(active="0x29 1") + gauges(), told()),
    paging("healthy", drifting(active="0x60")),
    paging(
        "the service knows its address",
        [*drifting(), *gauges(), series("page_info", 1, url="https://q.example/")],
        told("See https://q.example/"),
    ),
    paging("a pod", drifting(**POD) + gauges(**POD), told(FORWARD, namespace="ml")),
    paging(
        "it keeps its words while it is held",
        drifting(active="1+0x9 0x50") + gauges("+0x9 stale"),
        told(),
        minute=48,
    ),
    paging("a target", BELOW, [alert(f"{MISSED} See http://a/#model=pets", model="pets")]),
    warning("a shift", shift(degraded=0) + gauges(), told()),
    warning("it waits for what may page", shift(degraded=0) + gauges(), minute=9),
    paging(
        "drift that follows a shift by minutes is the only alert",
        shift()[:4] + drifting(active="0x8 1+0x50") + gauges(),
        told(),
        minute=11,
    ),
]
