"""Whether the numbers can be trusted: Kafka, lag, rejects and saved state."""

from deploy.grafana.page import page
from deploy.grafana.panels import Panel, advice, colors, graph, number
from deploy.grafana.queries import gauge, rate, series
from deploy.grafana.tables import joined

_LAG = gauge("kafka_consumer_lag_messages", by="topic, partition")
_REJECTED = rate("rejected_events_total", by="topic, reason")


def _summary() -> list[Panel]:
    return [
        number(
            "Replicas up",
            "Scrape targets that answer, in jobs with streameval in their name.",
            'sum(up{job=~".*streameval.*"})',
            width=5,
        ).thresholds(colors("red", {1: "green"})),
        number(
            "Kafka answers",
            "No, if any replica can't reach the cluster.",
            f"min({series('kafka_up')})",
            "bool_yes_no",
            width=5,
        ).thresholds(colors("red", {1: "green"})),
        number(
            "Caught up",
            "No, if any replica or worker is stalled, or is over half a minute behind.",
            f"min({series('ready')})",
            "bool_yes_no",
            width=5,
        ).thresholds(colors("red", {1: "green"})),
        number(
            "Lag",
            "Messages that the slowest replica has yet to count. n/a while the broker can't tell.",
            f"sum({_LAG})",
            width=5,
        ),
        number(
            "Rejects per second", "Events that can't be counted.", f"sum({_REJECTED})", width=4
        ).decimals(2),
    ]


def _causes() -> list[Panel]:
    reasons = "Per second, by reason."
    return [
        graph("Lag", "Messages not yet counted.", {"{{topic}}/{{partition}}": _LAG}).min(0),
        graph("Rejects", reasons, {"{{topic}} {{reason}}": _REJECTED}).min(0),
    ]


def _flow() -> list[Panel]:
    skipped = rate("kafka_skipped_messages_total", by="topic, partition")
    graphs = [
        graph(
            "Messages read",
            "Per second. Ignored ones rightly carry no event, such as a row's deletion.",
            {
                "{{topic}}": rate("consumed_messages_total", by="topic"),
                "{{topic}} ignored": rate("ignored_messages_total", by="topic"),
            },
        ),
        graph(
            "Skipped and late",
            "Per second. Skipped: deleted by Kafka unread. Late: too old for the longest window.",
            {
                "{{topic}} skipped": f"sum by (topic) ({skipped})",
                "{{model}} late": rate("late_events_total"),
            },
        ),
        graph(
            "Age of the newest event",
            "It grows when a model stops sending, or the service falls behind.",
            {"{{model}}": f"time() - {gauge('last_event_timestamp_seconds')}"},
            "s",
            width=24,
        ),
    ]
    return [panel.min(0) for panel in graphs]


def _replicas() -> list[Panel]:
    saved = gauge("checkpoint_last_success_timestamp_seconds", by="instance")
    return [
        graph(
            "Checkpoint age",
            "Time since the state was saved. Empty with --no-state, and before the first.",
            {"{{instance}}": f"time() - ({saved} > 0)"},
            "s",
            width=8,
        ).min(0),
        graph(
            "Checkpoint failures",
            "Per second. A full disk is the usual cause.",
            {"{{instance}}": rate("checkpoint_failures_total", by="instance")},
            width=8,
        ).min(0),
        joined(
            "Versions",
            "The release and Kafka client of each replica.",
            {"instance": "Replica", "version": "Version", "client": "Client"},
            {"Up": (gauge("build_info", by="instance, version, client"), {"unit": "bool_yes_no"})},
            width=8,
        ),
    ]


def dashboard() -> str:
    steps = advice(
        "**No replica is up, or Kafka doesn't answer:** read the service's log for the cause.",
        "**Not caught up:** wait if the lag is falling. If it grows, add CPU or workers.",
        "**Rejects:** run `streameval check` with the service's flags, to see examples.",
    )
    details = {"Flow": _flow(), "Replicas": _replicas()}
    return page("pipeline", __doc__, [_summary(), _causes(), [steps]], details)
