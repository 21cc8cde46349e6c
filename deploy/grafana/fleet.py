"""All models at a glance."""

from grafana_foundation_sdk.builders import table

from deploy.grafana import health, incidents
from deploy.grafana.page import incident_regions, page, uid, window_variable
from deploy.grafana.panels import RATIO, Panel, evidence, graph, properties
from deploy.grafana.queries import WINDOW, gauge, rate
from deploy.grafana.tables import CHANGE, COUNT, FLAGGED, SHARE, Column, ranked, worded

_ACCURACY = gauge("accuracy", WINDOW)
_CHANGE = f"100 * ({_ACCURACY} - {gauge('baseline_accuracy')})"
_MACRO_F1 = gauge("f1", WINDOW, 'average="macro"')
#: Only a model whose predictions may come without labels has the first.
_TRAFFIC = f"{rate('predictions_total')} or {rate('evaluated_events_total')}"
_TO_MODEL = (
    f"/d/{uid('model')}?var-model=${{__value.raw:percentencode}}"
    "&${window:queryparam}&${datasource:queryparam}&${__url_time_range}"
)


def _overview() -> table.Panel:
    recalls = gauge("class_recall", WINDOW, by="model, class")
    age = f"time() - {gauge('last_event_timestamp_seconds')}"
    columns: dict[str, Column] = {
        "State": (health.status_ranks(), {**worded(health.WORDS), "custom.minWidth": 120}),
        "Open incidents": (incidents.count(), FLAGGED),
        "Accuracy": (_ACCURACY, SHARE),
        "Baseline": (gauge("baseline_accuracy"), SHARE),
        "Change": (_CHANGE, CHANGE),
        "Worst recall": (f"min by (model) ({recalls})", SHARE),
        "Per second": (_TRAFFIC, {"unit": "short", "decimals": 1}),
        "Last label": (age, {"unit": "s", "decimals": 0}),
        "Events": (gauge("window_events", WINDOW), COUNT),
    }
    models = ranked(
        "Models",
        "Every model, worst first. Its name opens the model view. With Down, No Kafka or Behind "
        "the numbers can't be trusted: see the pipeline view. Last label is the age of "
        "the newest prediction that has a label.",
        {"model": "Model", "job": "Service"},
        columns,
        # The comparison drops NaN, which has no place in an order.
        ties=f"({_CHANGE}) > -Inf or 0 * {health.EVERY_MODEL}",
    )
    link = {"links": [{"title": "Open the model view", "url": _TO_MODEL}], "custom.minWidth": 160}
    return models.override_by_name("Model", properties(link)).height(10)


def _trends() -> list[Panel]:
    return [
        graph(
            "Accuracy",
            "Share of right predictions in the chosen window. An empty window leaves a gap.",
            {"{{model}}": _ACCURACY},
            RATIO,
        ),
        graph(
            "Macro F1",
            "Every class counts alike, so a rare class that fails shows here.",
            {"{{model}}": _MACRO_F1},
            RATIO,
        ),
        evidence("Each model's strongest evidence of drift.", {"{{model}}": gauge("drift_score")}),
        graph("Traffic", "Predictions per second, labelled or not.", {"{{model}}": _TRAFFIC}).min(
            0
        ),
    ]


def dashboard() -> str:
    answers = [[_overview()], [incidents.findings()], [incidents.commands()]]
    details = {"Over time": _trends()}
    return page("fleet", __doc__, answers, details, [window_variable()], [incident_regions()])
