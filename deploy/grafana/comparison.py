"""The panels that compare a new model, the *challenger*, with its *champion*."""

from deploy.grafana.panels import Panel, estimate, number, undefined
from deploy.grafana.queries import MODEL, gauge
from deploy.grafana.tables import CHANGE, joined, word_map, worded

#: The highest number is the worst verdict, which is shown if replicas differ.
_VERDICTS = {
    1: ("better", "green"),
    2: ("undecided", "gray"),
    3: ("mixed", "orange"),
    4: ("worse", "red"),
}
_DIFFERENCE = (
    "The challenger's less the champion's, in the measure that decides. A cost is per event, and"
    " lower is better. The other measures differ by points, and higher is better."
)


def _verdict() -> str:
    def rank_if_given(rank: int, verdict: str) -> str:
        is_given = gauge("comparison_verdict", MODEL, f'verdict="{verdict}"')
        return f"{rank} * ({is_given} == 1)"

    return " or ".join(rank_if_given(rank, word) for rank, (word, _) in reversed(_VERDICTS.items()))


def _difference(suffix: str) -> str:
    """Give a difference of rates in points, and one of costs as it is."""
    rates, costs = (
        gauge(f"comparison_difference{suffix}", MODEL, measure, by="champion, compared_by")
        for measure in ('compared_by!="cost"', 'compared_by="cost"')
    )
    return f"100 * {rates} or {costs}"


def panels() -> list[Panel]:
    difference, lower, upper = map(_difference, ("", "_lower_bound", "_upper_bound"))
    queries = {"Difference": difference, "Difference ≥": lower, "Difference ≤": upper}
    classes = {
        "Lost": (
            gauge("comparison_class_lost", MODEL, by="class"),
            worded({0: ("no", "transparent"), 1: ("yes", "red")}),
        ),
        "Recall difference": (
            "100 * " + gauge("comparison_class_recall_difference", MODEL, by="class"),
            CHANGE,
        ),
    }
    return [
        number("Verdict", "`mixed` is more accurate, but with a class lost.", _verdict())
        .mappings([word_map(_VERDICTS), undefined("text")]),
        number(
            "Events compared",
            "The challenger's, since the comparison began. The chosen window plays no part.",
            gauge("comparison_events", MODEL),
        ),
        joined(
            "Difference",
            _DIFFERENCE,
            {"champion": "Champion", "compared_by": "Compared by"},
            {heading: (query, {"unit": "short"}) for heading, query in queries.items()},
            width=16,
        ).height(4),
        estimate(
            "Difference and its interval",
            f"{_DIFFERENCE} The band holds however often you look.",
            {"measured": difference, "lower": lower, "upper": upper},
            "short",
            12,
        ),
        joined(
            "Classes that changed most",
            "Up to five. A class is lost if its recall has surely fallen by over five points.",
            {"class": "Class"},
            classes,
            width=12,
        ),
    ]  # fmt: skip
