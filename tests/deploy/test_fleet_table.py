"""The queries of the fleet's table, evaluated by promtool on twenty minutes of made-up series."""

import json

import pytest

from streameval.engine.model_state import STATES
from tests.deploy.boards import column_query, filled, styles, tables

TABLE = tables("fleet")["Models"]
WORDS = styles(TABLE)["State"]["mappings"][0]["options"]
#: The lowest rank is that of a replaced version, which shows as no_data too.
RANKS = {word["text"] if int(rank) else "replaced": int(rank) for rank, word in WORDS.items()}
ZERO, ONE, RISING = "0x20", "1x20", "0+600x20"


def service(instance="a", job="streameval", **changes):
    """A healthy replica. Like `model`, it gives the values of each series."""
    series = {
        "kafka_up": ("", ONE),
        "ready": ("", ONE),
    }
    up = {f'up{{job="{job}",instance="{instance}"}}': changes.pop("up", ONE)}
    return up | _written(series, changes, f'job="{job}",instance="{instance}"')


def model(name="m", instance="a", job="streameval", state="ok", **changes):
    """A healthy model. A change is new values, labels with values, or None for no series."""
    series = {
        "evaluated_events_total": ("", RISING),
        "last_event_timestamp_seconds": ("", "0+60x20"),
        "window_events": ('window="5m",', "3000x20"),
        "accuracy": ('window="5m",', "0.75x20"),
        "baseline_accuracy": ("", "0.875x20"),
        "drift_active": ('signal="error",', ZERO),
        "shift_active": ('signal="score",', ZERO),
    }
    shared = f'model="{name}",job="{job}",instance="{instance}"'
    return _written(series, changes, shared) | {
        f'streameval_model_state{{state="{each}",{shared}}}': ONE if each == state else ZERO
        for each in STATES
    }


def _written(series, changes, shared):
    for name, change in changes.items():
        if change is None:
            del series[name]
        elif isinstance(change, tuple):
            series[name] = change
        else:
            series[name] = (series.get(name, ("",))[0], change)
    return {
        f"streameval_{name}{{{labels}{shared}}}": values
        for name, (labels, values) in series.items()
    }


def ended(series):
    """As after a failed scrape, two minutes ago."""
    return {
        name: "1x17 0x2" if name.startswith("up") else values.replace("x20", "x17 stale")
        for name, values in series.items()
    }


def unlabelled():
    return model(
        predictions_total=RISING,
        evaluated_events_total=ZERO,
        last_event_timestamp_seconds=None,
        window_events=ZERO,
        accuracy=None,
    )


TOPIC_WARNING = ('code="many_rejects",topic="t",', ONE)
MODEL_WARNING = ('code="disjoint_classes",', ONE)
SEGMENT_ALARM = ('segment="region",segment_value="eu",', ONE)
OTHER_SERVICE = service(job="streameval-2") | model("other", job="streameval-2")
M, JOB = '{model="m"}', '{job="streameval"}'

#: The series, and the status of every row.
CASES = {
    "healthy": (service() | model(), {M: "ok"}),
    "down": (ended(service() | model()), {M: "Down"}),
    "one of two services down": (
        ended(service() | model()) | OTHER_SERVICE,
        {M: "Down", '{model="other"}': "ok"},
    ),
    "one of two mirrors down": (
        ended(service() | model()) | service("b") | model(instance="b"),
        {M: "ok"},
    ),
    "target removed": (ended(model()) | OTHER_SERVICE, {M: "Down", '{model="other"}': "ok"}),
    "never up": ({'up{job="streameval",instance="a"}': ZERO}, {JOB: "Down"}),
    "never scraped": ({'up{job="node",instance="a"}': ONE}, {'{job="(none)"}': "Down"}),
    "job of another name": (service(job="ml") | model(job="ml"), {M: "ok"}),
    "no Kafka": (service(kafka_up=ZERO, ready=ZERO) | model(), {M: "No Kafka"}),
    "behind": (service(ready=ZERO) | model(state="degraded"), {M: "Behind"}),
    "one mirror behind": (
        service() | model() | service("b", ready=ZERO) | model(instance="b"),
        {M: "Behind"},
    ),
    "workers behind": (
        service() | model() | service(job="streameval-workers", ready=ZERO),
        {M: "ok", '{job="streameval-workers"}': "Behind"},
    ),
    **{state: (service() | model(state=state), {M: state}) for state in STATES},
    "the worse of two mirrors": (
        service() | model() | service("b") | model(instance="b", state="shifted"),
        {M: "shifted"},
    ),
    "a bad topic marks only its models": (
        service(warning_active=TOPIC_WARNING, numbers_withheld=TOPIC_WARNING)
        | model(state="misread")
        | model("other"),
        {M: "misread", '{model="other"}': "ok"},
    ),
    "topic's warning, and no model": (service(warning_active=TOPIC_WARNING), {JOB: "Warning"}),
    "retired": (service() | ended(model()), {M: "Gone"}),
    "replaced, with a new alarm": (
        service() | model(version_serving=ZERO, state="degraded"),
        {M: "degraded"},
    ),
    "replaced": (service() | model(version_serving=ZERO, state="no_data"), {M: "replaced"}),
}


def case(name, series, answers):
    """`answers` has the value of each series of each query."""
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": filled(query),
                "eval_time": "20m",
                "exp_samples": [
                    {"labels": labels, "value": value} for labels, value in rows.items()
                ],
            }
            for query, rows in answers.items()
        ],
    }


@pytest.fixture
def assert_answers(promtool, tmp_path):
    def check(*cases):
        (tmp_path / "cases.yml").write_text(json.dumps({"tests": cases}))
        promtool("test", "rules", tmp_path / "cases.yml")

    return check


def test_each_status(assert_answers):
    query = column_query(TABLE, "State")
    assert {word for _, rows in CASES.values() for word in rows.values()} == set(RANKS)
    assert_answers(
        *(
            case(name, series, {query: {row: RANKS[word] for row, word in rows.items()}})
            for name, (series, rows) in CASES.items()
        )
    )


def test_only_ok_is_green_and_the_service_ranks_first():
    assert [word["text"] for word in WORDS.values() if word["color"] == "green"] == ["ok"]
    worst_first = sorted(RANKS, key=RANKS.get, reverse=True)
    assert worst_first == ["Down", "No Kafka", "Behind", "Warning", *STATES, "Gone", "replaced"]
    assert TABLE["transformations"][-1]["options"] == {"sort": [{"field": "State", "desc": True}]}


def test_the_numbers_count_mirrors_once_and_end_with_the_service(assert_answers):
    def troubled(instance):
        alarms = {"drift_active": ONE, "segment_drift_active": SEGMENT_ALARM, "shift_active": ONE}
        alarms["incident_start_timestamp_seconds"] = "60x20"
        of_model = model(instance=instance, warning_active=MODEL_WARNING, **alarms)
        return service(instance, warning_active=TOPIC_WARNING) | of_model

    def row(name, series, values):
        answers = {
            column_query(TABLE, heading): {} if value is None else {M: value}
            for heading, value in values.items()
        }
        return case(name, series, answers)

    numbers = {"Open incidents": 1, "Change": -12.5, "Last label": 0}
    none = {"Open incidents": 0, "Change": None, "Per second": 10}
    assert_answers(
        row("mirrors", troubled("a") | troubled("b"), numbers | {"Per second": 10}),
        row("no labels", service() | unlabelled(), none),
        row("down", ended(troubled("a")), dict.fromkeys(numbers)),
    )


def test_an_incident_has_its_finding_its_start_and_its_shares(assert_answers):
    def troubled(instance):
        return model(
            instance=instance,
            incident_info=('finding="recall fell",command="streameval explain",', ONE),
            incident_start_timestamp_seconds="60x20",
            incident_events="200x20",
            incident_observed_events="100x20",
            incident_expected_events="25x20",
        )

    table, row = tables("fleet")["Open incidents"], '{model="m",finding="recall fell"}'
    values = {"Began": 60_000, "Observed": 0.5, "Baseline": 0.125}
    answers = {column_query(table, heading): {row: value} for heading, value in values.items()}
    assert_answers(case("mirrors", troubled("a") | troubled("b") | model("healthy"), answers))
