"""One model: its state, what fell against the baseline and since when, and what to do."""

from deploy.grafana import comparison, health, incidents
from deploy.grafana.page import incident_regions, model_variable, page, window_variable
from deploy.grafana.panels import (
    POINTS,
    RATIO,
    Panel,
    colors,
    estimate,
    evidence,
    graph,
    number,
    undefined,
)
from deploy.grafana.queries import MODEL, WINDOW, gauge, latest, rate, series, with_class
from deploy.grafana.tables import (
    AGO,
    CHANGE,
    COUNT,
    FLAGGED,
    SHARE,
    Column,
    joined,
    matrix,
    ranked,
    word_map,
)

_SIGNAL = "signal, class"
_CELL = "true_class, predicted_class"


def _whole(name: str, *matchers: str) -> str:
    return gauge(name, MODEL, WINDOW, *matchers)


def _by_class(name: str) -> str:
    return gauge(name, MODEL, WINDOW, by="class")


def _state() -> list[Panel]:
    change = f"100 * ({_whole('accuracy')} - {gauge('baseline_accuracy', MODEL)})"
    return [
        number("State", "As in the fleet's table.", health.state_of(MODEL), width=6)
        .mappings([word_map(health.WORDS), undefined("text")]),
        number("Open incidents", "The chosen window plays no part.", incidents.count(MODEL))
        .thresholds(colors("text", {1: "red"})),
        number("Accuracy", "Share of right predictions.", _whole("accuracy"), RATIO, 5).decimals(1),
        number("Accuracy vs baseline", "The accuracy less the baseline's.", change, POINTS, 5)
        .decimals(1),
        number("Events", "Events in the window.", _whole("window_events")),
    ]  # fmt: skip


def _what_fell() -> list[Panel]:
    accuracy = {
        "measured": _whole("accuracy"),
        "lower": _whole("accuracy_lower_bound"),
        "upper": _whole("accuracy_upper_bound"),
        "baseline": gauge("baseline_accuracy", MODEL),
    }
    band = "The band is the Wilson interval: it widens when events are few."
    recall, baseline = _by_class("class_recall"), gauge("baseline_class_recall", MODEL, by="class")
    fall = f"100 * ({baseline} - {recall}) > 0"
    columns = {
        "Fall": (fall, CHANGE),
        "Recall": (f"{recall} and ({fall})", SHARE),
        "Baseline": (f"{baseline} and ({fall})", SHARE),
    }
    text = "The classes whose recall is under the baseline's. A small fall may be chance."
    classes = ranked("Classes that fell", text, {"class": "Class"}, columns, columns["Recall"][0])
    return [
        incidents.findings(MODEL),
        estimate("Accuracy and its baseline", band, accuracy, RATIO, 14),
        classes.span(10).height(8),
    ]


def _quality() -> list[Panel]:
    return [
        estimate(title, text, {"measured": now, "baseline": gauge(before, MODEL)}, unit, 8)
        for title, text, now, before, unit in [
            ("Balanced accuracy", "Mean recall of the classes.", _whole("balanced_accuracy"),
             "baseline_balanced_accuracy", RATIO),
            ("Macro F1", "Mean F1 of the classes.", _whole("f1", 'average="macro"'),
             "baseline_macro_f1", RATIO),
            ("MCC", "1 is perfect, 0 is chance.", _whole("mcc"), "baseline_mcc", "short"),
        ]
    ]  # fmt: skip


def _classes() -> list[Panel]:
    outcomes = gauge(
        "window_class_outcomes", MODEL, WINDOW, 'outcome=~"tp|fn"', by="class, outcome"
    )
    columns = {"Support": (f"sum by (class) ({outcomes})", COUNT)}
    graphs = []
    for name, text in [
        ("recall", "Of each class's events, the share that was found."),
        ("precision", "Of the predictions of each class, the share that was right."),
    ]:
        title = name.capitalize()
        columns |= {
            title: (_by_class(f"class_{name}"), SHARE),
            f"{title} ≥": (_by_class(f"class_{name}_lower_bound"), SHARE),
            f"{title} ≤": (_by_class(f"class_{name}_upper_bound"), SHARE),
            f"Baseline {name}": (gauge(f"baseline_class_{name}", MODEL, by="class"), SHARE),
        }
        graphs.append(graph(title, text, {"{{class}}": _by_class(f"class_{name}")}, RATIO))
    columns["F1"] = (_by_class("class_f1"), SHARE)
    text = "Each class against the rest, with Wilson bounds. Past 100 classes, see --class-window."
    return [joined("Classes", text, {"class": "Class"}, columns), *graphs]


def _confusion() -> list[Panel]:
    cells = gauge("window_confusion_events", MODEL, WINDOW, by=_CELL)
    shares = f"{cells} / on (true_class) group_left () sum by (true_class) ({cells})"
    text = "Rows are the truth, columns the prediction. Empty past --max-matrix-classes."
    return [
        matrix("Share of each true class", text, shares, {**SHARE, "max": 1}),
        matrix("Events", text, cells, COUNT),
    ]


def _findings() -> list[Panel]:
    def table(title: str, text: str, kind: str) -> Panel:
        def last(name: str) -> str:
            return with_class(latest(f"{kind}_{name}", MODEL, by=_SIGNAL))

        columns: dict[str, Column] = {
            "Began": (f"1000 * {last('onset_timestamp_seconds')}", AGO),
            "Observed": (last("observed_ratio"), SHARE),
            "Baseline": (last("expected_ratio"), SHARE),
        }
        return joined(title, text, {"signal": "Signal", "class": "Class"}, columns, width=12)

    scores = with_class(gauge("drift_score", MODEL, by=_SIGNAL))
    return [
        table("Alarms", "Each signal's last rise in mistakes, in the time range.", "drift"),
        table("Shifts", "Each signal's last change in the output, in the time range.", "shift"),
        evidence("Each signal's evidence of drift.", {"{{signal}} {{class}}": scores}).span(24),
        number(
            "Window observed",
            "Below 100% after a first start or an outage.",
            _whole("window_coverage_ratio"),
            RATIO,
            12,
        ).decimals(1),
        number(
            "Baseline complete",
            "Until it is, mild alarms only warn. It also reads yes while one pages.",
            gauge("baseline_complete", MODEL),
            "bool_yes_no",
            12,
        ),
    ]


def _scores() -> list[Panel]:
    def lines(*names: str) -> dict[str, str]:
        return {name.replace("_", " "): _whole(name) for name in names}

    top_k = {"top {{k}}": gauge("top_k_accuracy", MODEL, WINDOW, by="k")}
    return [
        graph(
            "Measured and estimated accuracy",
            "The estimate needs no labels, and is blind to a change in what the right answer is.",
            lines("accuracy", "estimated_accuracy"),
            RATIO,
        ),
        graph("Ranking", "1 is perfect.", lines("roc_auc", "average_precision")),
        graph("Losses", "Lower is better.", lines("log_loss", "brier_score"), width=8),
        graph("Calibration error", "0 is perfect.", lines("calibration_error"), width=8),
        graph("Top-k accuracy", "Needs a score for each class.", top_k, RATIO, 8),
    ]


def _tags() -> list[Panel]:
    averages = {"{{average}}": gauge("f1", MODEL, WINDOW, by="average")}
    return [
        graph(
            "Hamming loss",
            "Of all decisions about a tag, the share that was wrong. Accuracy is the exact match.",
            {"Hamming loss": _whole("hamming_loss")},
            RATIO,
        ),
        graph("F1 by average", "Only a multi-label model has `samples`.", averages, RATIO),
    ]


def _money() -> list[Panel]:
    costs = {"cost": _whole("cost"), "at the cheapest threshold": _whole("best_cost")}
    values = {
        "Total": (_by_class("class_total_value"), COUNT),
        "Missed": (_by_class("class_missed_value"), COUNT),
        "Wrongly flagged": (_by_class("class_false_positive_value"), COUNT),
    }

    def at_points(suffix: str) -> dict[str, str]:
        return {
            f"{title} {{{{{label}}}}}": gauge(f"recall_at_{label}{suffix}", MODEL, WINDOW, by=label)
            for label, title in (("fpr", "FPR ≤"), ("precision", "precision ≥"))
        }

    lacking = {"events": _whole("events_without_value")}
    thresholds = at_points("_threshold") | {"cheapest": _whole("best_cost_threshold")}
    return [
        graph("Cost", "What the window's predictions have cost.", costs),
        graph(
            "Cost per event",
            "It doesn't rise with the traffic.",
            {"cost": _whole("cost_per_event")},
        ),
        joined("Value", "What was at stake, by class.", {"class": "Class"}, values, width=16),
        graph("Without a value", "It was missing, negative or infinite.", lacking, width=8),
        graph("Operating points", "The most recall within each limit.", at_points(""), RATIO),
        graph("Thresholds", "Those that give the points, and the least cost.", thresholds),
    ]


def _segments() -> list[Panel]:
    def each(name: str) -> str:
        return gauge(f"segment_{name}", MODEL, WINDOW, by="segment, segment_value")

    columns = {
        "Alarm": (gauge("segment_drift_active", MODEL, by="segment, segment_value"), FLAGGED),
        "Accuracy ≤": (each("accuracy_upper_bound"), SHARE),
        "Accuracy": (each("accuracy"), SHARE),
        "Events": (each("window_events"), COUNT),
    }
    keys = {"segment": "Segment", "segment_value": "Value"}
    lowest = {"{{segment}} {{segment_value}}": f"bottomk(10, {each('accuracy_upper_bound')})"}
    return [
        joined(
            "Segments", "Sort by the upper bound for the surely worst.", keys, columns, width=12
        ),
        graph("Worst segments", "The ten lowest upper bounds of the accuracy.", lowest, RATIO),
    ]


def _fairness() -> list[Panel]:
    texts = {
        "demographic_parity_ratio": "The lowest selection rate over the highest. 1 is even.",
        "demographic_parity_difference": "The widest gap in the selection rate. 0 is even.",
        "equal_opportunity_difference": "The widest gap in the true positive rate. 0 is even.",
        "equalized_odds_difference": "The wider of the gaps in the true and false positive rates.",
    }
    panels: list[Panel] = []
    for name, text in texts.items():
        query = gauge(name, MODEL, WINDOW, by="segment")
        query, unit = (f"100 * {query}", POINTS) if "difference" in name else (query, "short")
        about = f"{text} It compares a segment's values that have 30 events or more."
        title = name.replace("_", " ").capitalize()
        panels.append(graph(title, about, {"{{segment}}": query}, unit, 6))
    return panels


def _settled() -> list[Panel]:
    def of_day(name: str, *matchers: str) -> str:
        return gauge(name, MODEL, 'window="settled"', *matchers)

    def time(title: str, text: str, name: str) -> Panel:
        return number(title, text, f"1000 * {gauge(name, MODEL)}", "dateTimeAsIso")

    recalls = gauge("class_recall", MODEL, 'window="settled"', by="class")
    accuracy = {
        "measured": of_day("accuracy"),
        "lower": of_day("accuracy_lower_bound"),
        "upper": of_day("accuracy_upper_bound"),
        "baseline": gauge("baseline_accuracy", MODEL),
    }
    when = "A day's value is drawn from when it settled, and not at the day itself."
    return [
        time(
            "Settled day",
            "The start of the newest day that has nearly all its labels: the window `settled`.",
            "join_settled_day_timestamp_seconds",
        ),
        number("Its accuracy", "Of that day.", accuracy["measured"], RATIO).decimals(1),
        number("Its macro F1", "Of that day.", of_day("f1", 'average="macro"'), RATIO).decimals(1),
        number("Its events", "That day's predictions that have a label.", of_day("window_events")),
        number(
            "Learned delay",
            "Nearly all labels come within this time.",
            gauge("join_learned_delay_seconds", MODEL),
            "s",
        ),
        time("Next label due", "Going by their rhythm.", "join_label_due_timestamp_seconds"),
        estimate("Accuracy of the settled day", when, accuracy, RATIO, 12),
        graph("Recall of the settled day", when, {"{{class}}": recalls}, RATIO),
    ]


def _labels() -> list[Panel]:
    made = gauge("window_predictions", MODEL, WINDOW, by="class")
    flows = {
        name: rate(f"join_{name}_total", MODEL) for name in ("predictions", "matches", "defaults")
    }
    delays = f"{series('join_label_delay_seconds')}_bucket{{{MODEL}}}"
    buckets = f"max by (le) (rate({delays}[$__rate_interval]))"
    quantiles = {f"p{n}": f"histogram_quantile({n / 100}, {buckets})" for n in (50, 90)}
    return [
        graph("Joined per second", "Predictions, and those that got a label.", flows, width=8),
        graph(
            "Share labelled",
            "Of the predictions made in the window. It is low while labels are on their way.",
            {"labelled": _whole("join_labelled_ratio")},
            RATIO,
            8,
        ),
        graph("Label delay", "From a prediction to its first label.", quantiles, "s", 8),
        graph(
            "Predicted classes",
            "Each class's share of all predictions. This needs no labels.",
            {"{{class}}": f"{made} / on () group_left () sum({made})"},
            RATIO,
        ),
        graph(
            "Waiting",
            "Events of all models that wait for the other side.",
            {"{{side}}": gauge("join_pending_events", by="side")},
            width=6,
        ),
        graph(
            "Dropped per second",
            "Events of all models that left the join unpaired.",
            {"{{side}} {{reason}}": rate("join_dropped_events_total", by="side, reason")},
            width=6,
        ),
    ]


def dashboard() -> str:
    answers = [_state(), _what_fell(), [incidents.commands(MODEL)]]
    details = {
        "Findings": _findings(),
        "Other metrics": _quality(),
        "Classes": _classes(),
        "Confusion matrix": _confusion(),
        "Comparison (for a challenger)": comparison.panels(),
        "Scores (with --score-field or --confidence-field)": _scores(),
        "Tags (with --multi-label)": _tags(),
        "Money (with costs, --value-field, --at-fpr or --at-precision)": _money(),
        "Segments (with --segment)": _segments(),
        "Fairness (with --segment and a positive class)": _fairness(),
        "Late labels (with --labels-topic)": [*_settled(), *_labels()],
    }
    variables = [model_variable(), window_variable()]
    return page("model", __doc__, answers, details, variables, [incident_regions(MODEL)])
