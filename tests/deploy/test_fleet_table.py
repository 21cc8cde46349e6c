"""The queries of the fleet's table, evaluated by promtool on twenty minutes of made-up series."""

import json

import pytest

from tests.deploy.boards import column_query, filled, styles, tables

TABLE = tables("fleet")["Models"]
WORDS = styles(TABLE)["Status"]["mappings"][0]["options"]
RANKS = {word["text"]: int(rank) for rank, word in WORDS.items()}
ZERO, ONE, RISING = "0x20", "1x20", "0+600x20"


def service(instance="a", job="streameval", **changes):
    """A healthy replica. Like `model`, it gives the values of each series."""
    series = {
        "kafka_up": ("", ONE),
        "ready": ("", ONE),
        "consumed_messages_total": ('topic="t",', RISING),
        "ignored_messages_total": ('topic="t",', ZERO),
        "rejected_events_total": ('topic="t",reason="malformed",', ZERO),
    }
    up = {f'up{{job="{job}",instance="{instance}"}}': changes.pop("up", ONE)}
    return up | _written(series, changes, f'job="{job}",instance="{instance}"')


def model(name="m", instance="a", job="streameval", **changes):
    """A healthy model. A change is new values, labels with values, or None for no series."""
    series = {
        "evaluated_events_total": ("", RISING),
        "last_event_timestamp_seconds": ("", "0+60x20"),
        "window_events": ('window="5m",', "3000x20"),
        "accuracy": ('window="5m",', "0.75x20"),
        "baseline_accuracy": ("", "0.875x20"),
        "baseline_complete": ("", ONE),
        "drift_active": ('signal="error",', ZERO),
        "shift_active": ('signal="score",', ZERO),
    }
    return _written(series, changes, f'model="{name}",job="{job}",instance="{instance}"')


def _written(series, changes, shared):
    for name, change in changes.items():
        if change is None:
            del series[name]
        elif isinstance(change, tuple):
            series[name] = change
        else:
            series[name] = (series.get(name, ("",))[0], change)
    return {f"streameval_{name}{{{own}{shared}}}": values for name, (own, values) in series.items()}


def ended(series):
    """As after a failed scrape, two minutes ago."""
    return {
        name: "1x17 0x2" if name.startswith("up") else values.replace("x20", "x17 stale")
        for name, values in series.items()
    }


def unlabelled(predictions=RISING):
    return model(
        predictions_total=predictions,
        evaluated_events_total=ZERO,
        last_event_timestamp_seconds=None,
        window_events=ZERO,
        accuracy=None,
    )


def rejecting(per_minute, reason="malformed", **changes):
    rejected = (f'topic="t",reason="{reason}",', f"0+{per_minute}x20")
    return service(rejected_events_total=rejected, **changes)


TOPIC_WARNING = ('code="many_rejects",topic="t",', ONE)
MODEL_WARNING = ('code="disjoint_classes",', ONE)
SEGMENT_ALARM = ('segment="region",segment_value="eu",', ONE)
BUSY_TOPIC = service(
    consumed_messages_total=('topic="busy",', "0+60000x20"),
    ignored_messages_total=('topic="busy",', ZERO),
    rejected_events_total=('topic="busy",reason="malformed",', ZERO),
)
OTHER_SERVICE = service(job="streameval-2") | model("other", job="streameval-2")
M, JOB = '{model="m"}', '{job="streameval"}'

#: The series, and the status of every row.
CASES = {
    "healthy": (service() | model(), {M: "OK"}),
    "down": (ended(service() | model()), {M: "Down"}),
    "one of two services down": (
        ended(service() | model()) | OTHER_SERVICE,
        {M: "Down", '{model="other"}': "OK"},
    ),
    "one of two mirrors down": (
        ended(service() | model()) | service("b") | model(instance="b"),
        {M: "OK"},
    ),
    "target removed": (ended(model()) | OTHER_SERVICE, {M: "Down", '{model="other"}': "OK"}),
    "never up": ({'up{job="streameval",instance="a"}': ZERO}, {JOB: "Down"}),
    "never scraped": ({'up{job="node",instance="a"}': ONE}, {'{job="(none)"}': "Down"}),
    "job of another name": (service(job="ml") | model(job="ml"), {M: "OK"}),
    "no Kafka": (service(kafka_up=ZERO, ready=ZERO) | model(), {M: "No Kafka"}),
    "behind": (service(ready=ZERO) | model(drift_active=ONE), {M: "Behind"}),
    "one mirror behind": (
        service() | model() | service("b", ready=ZERO) | model(instance="b"),
        {M: "Behind"},
    ),
    "workers behind": (
        service() | model() | service(job="streameval-workers", ready=ZERO),
        {M: "OK", '{job="streameval-workers"}': "Behind"},
    ),
    "most rejected": (rejecting(400) | model(), {M: "Rejecting"}),
    "most of what is not ignored rejected": (
        rejecting(50, ignored_messages_total="0+540x20") | model(),
        {M: "Rejecting"},
    ),
    "a small topic rejected": (rejecting(600) | BUSY_TOPIC | model(), {M: "Rejecting"}),
    "all rejected, so no model": (rejecting(600), {JOB: "Rejecting"}),
    "few rejected": (rejecting(3) | model(), {M: "OK"}),
    "tombstones": (rejecting(400, "tombstone") | model(), {M: "OK"}),
    "alarm": (service() | model(drift_active=ONE, shift_active=ONE), {M: "Alarm"}),
    "segment's alarm": (service() | model(segment_drift_active=SEGMENT_ALARM), {M: "Alarm"}),
    "shift": (service() | model(shift_active=ONE), {M: "Shift"}),
    "withheld": (
        service() | model(numbers_withheld=MODEL_WARNING, shift_active=ONE) | model("other"),
        {M: "Withheld", '{model="other"}': "OK"},
    ),
    "topic withheld": (
        service(numbers_withheld=TOPIC_WARNING) | model() | OTHER_SERVICE,
        {M: "Withheld", '{model="other"}': "OK"},
    ),
    "model's warning": (
        service() | model(warning_active=MODEL_WARNING) | model("other"),
        {M: "Warning", '{model="other"}': "OK"},
    ),
    "topic's warning": (
        service(warning_active=TOPIC_WARNING) | model() | OTHER_SERVICE,
        {M: "Warning", '{model="other"}': "OK"},
    ),
    "topic's warning, and no model": (service(warning_active=TOPIC_WARNING), {JOB: "Warning"}),
    "silent": (
        service() | model(evaluated_events_total="5x20", last_event_timestamp_seconds=ONE),
        {M: "Silent"},
    ),
    "all counted before the first scrape": (
        service() | model(evaluated_events_total="_x18 5x2"),
        {M: "OK"},
    ),
    "retired": (service() | ended(model()), {M: "Gone"}),
    "no labels": (service() | unlabelled(), {M: "Not measured"}),
    "no labels, and just begun": (service() | unlabelled("_x18 5x2"), {M: "Not measured"}),
    "no labels, and stopped": (service() | unlabelled("5x20"), {M: "Silent"}),
    "lacks the window": (service() | model(window_events=None), {M: "Not measured"}),
    "learning": (service() | model(baseline_complete=ZERO), {M: "No baseline"}),
    "--no-drift": (service() | model(baseline_complete=None), {M: "No baseline"}),
    "replaced": (service() | model(version_serving=ZERO, drift_active=ONE), {M: "Replaced"}),
}


def case(name, series, answers):
    """`answers` has the value of each series of each query."""
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": own, "values": values} for own, values in series.items()],
        "promql_expr_test": [
            {
                "expr": filled(query),
                "eval_time": "20m",
                "exp_samples": [{"labels": own, "value": value} for own, value in rows.items()],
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
    query = column_query(TABLE, "Status")
    assert {word for _, rows in CASES.values() for word in rows.values()} == set(RANKS)
    assert_answers(
        *(
            case(name, series, {query: {row: RANKS[word] for row, word in rows.items()}})
            for name, (series, rows) in CASES.items()
        )
    )


def test_only_ok_is_green_and_the_service_ranks_first():
    assert [word["text"] for word in WORDS.values() if word["color"] == "green"] == ["OK"]
    worst_first = sorted(RANKS, key=RANKS.get, reverse=True)
    assert worst_first[:5] == ["Down", "No Kafka", "Behind", "Rejecting", "Alarm"]
    assert worst_first[-2:] == ["OK", "Replaced"]
    assert TABLE["transformations"][-1]["options"] == {"sort": [{"field": "Status", "desc": True}]}


def test_the_numbers_count_mirrors_once_and_end_with_the_service(assert_answers):
    def troubled(instance):
        alarms = {"drift_active": ONE, "segment_drift_active": SEGMENT_ALARM, "shift_active": ONE}
        own = model(instance=instance, warning_active=MODEL_WARNING, **alarms)
        return service(instance, warning_active=TOPIC_WARNING) | own

    def row(name, series, values):
        answers = {
            column_query(TABLE, heading): {} if value is None else {M: value}
            for heading, value in values.items()
        }
        return case(name, series, answers)

    numbers = {"Alarms": 2, "Shifts": 1, "Warnings": 2, "Change": -0.125, "Newest pair": 0}
    none = {"Alarms": 0, "Shifts": 0, "Warnings": 0, "Change": None, "Per second": 10}
    assert_answers(
        row("mirrors", troubled("a") | troubled("b"), numbers | {"Per second": 10}),
        row("no labels", service() | unlabelled(), none),
        row("down", ended(troubled("a")), dict.fromkeys(numbers)),
    )
