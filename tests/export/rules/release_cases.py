from functools import partial

from streameval.releases.verdict import VERDICTS
from tests.export.rules.case import TARGETS, Case, alert, series
from tests.export.rules.drift_cases import drifting, firm, page, provisional
from tests.export.rules.target_cases import accuracy, below, measured, recall

worse = partial(Case, "StreamevalChallengerWorse", "warning")
refused = partial(Case, "StreamevalReloadFailed", "warning")
START = 'Model "m@2" should not replace its champion "m@1". The verdict is '
WORSE = f"{START}worse. Its accuracy differs by -2.50 points."
LOST = ' It has lost the class "{}", whose recall differs by {} points.'.format
REFUSED = (
    'Job "streameval" has refused its new settings (1 of its replicas), and goes on with the old'
    " ones. Its log says why."
)
FLEET = """
version-field = "v"
[models."spam-*"]
min-accuracy = 0.8
min-recall = 0.5
[models."spam-e.u"]
min-accuracy = 0.7
min-recall = { ham = 0.99 }
[models.slow]
window = "7d"
"""


def challenger(verdict="worse", events="0+60x60", by="accuracy", change=-0.025, lost=(), **replica):
    """`lost` has the change in the recall of each lost class."""
    gauge = partial(series, model="m@2", champion="m@1", **replica)
    recalls = {"kept": -0.9, **dict(lost)}
    return [
        *(gauge("comparison_verdict", int(v == verdict), verdict=v) for v in VERDICTS),
        gauge("comparison_difference", change, compared_by=by),
        *(gauge("comparison_class_recall_difference", x, label=c) for c, x in recalls.items()),
        *(gauge("comparison_class_lost", int(c in lost), label=c) for c in recalls),
        series("evaluated_events_total", events, model="m@2", **replica),
    ]


def told(text):
    return [alert(START + text, model="m@2", champion="m@1")]


def serving(model, value):
    return [series("version_serving", value, model=model)]


CASES = [
    worse("a verdict", challenger(), [alert(WORSE, model="m@2", champion="m@1")]),
    worse(
        "mixed, on two replicas",
        [
            row
            for replica in "ab"
            for row in challenger(
                "mixed", change=0.011, lost={"a": -0.2, "{{ 1 }}": -0.83}, instance=replica
            )
        ],
        told(
            "mixed. Its accuracy differs by +1.10 points."
            + LOST("{{ 1 }}", "-83.00")
            + LOST("a", "-20.00")
        ),
    ),
    worse(
        "by a lost class alone",
        challenger(change=0.0002, lost={"fraud": -0.4}),
        told("worse. Its accuracy differs by +0.02 points." + LOST("fraud", "-40.00")),
    ),
    worse(
        "by cost",
        challenger(by="cost", change=0.00425),
        told("worse. Its cost per event differs by +0.00425."),
    ),
    worse(
        "by balanced accuracy",
        challenger(by="balanced_accuracy"),
        told("worse. Its balanced accuracy differs by -2.50 points."),
    ),
    worse(
        "by one recall",
        challenger(by="recall:balanced_$1"),
        told('worse. Its recall of "balanced_$1" differs by -2.50 points.'),
    ),
    worse("no verdict", challenger("undecided")),
    worse("cheaper, with a class lost", challenger("better", by="cost", lost={"ok": -0.1})),
    Case(
        "StreamevalDoubtfulNumbers",
        "warning",
        "an unknown champion",
        [series("warning_active", 1, code="unknown_champion", model="m@2"), *serving("m@2", 1)],
        [
            alert(
                'There is a warning about the input of model "m@2": unknown_champion.'
                " The page and the log say what mends it.",
                code="unknown_champion",
                model="m@2",
            )
        ],
    ),
    worse("taken out", challenger(events=500)),
    worse("rolled back", challenger() + serving("m@2", 0)),
    worse(
        "a team's labels stay text",
        challenger(),
        [alert(WORSE, model="m@2", champion="m@1", team='a {{ 1 }} "b"', tier="1")],
        flags=("--name", "payments", "--label", 'team=a {{ 1 }} "b"', "--label", "tier=1"),
    ),
    refused("refused", [series("config_last_reload_successful", 0)], [alert(REFUSED)]),
    refused("taken", [series("config_last_reload_successful", 1)]),
    firm(
        "only the version that serves",
        drifting("m@1", degraded=0) + serving("m@1", 0) + drifting("m@2") + serving("m@2", 1),
        [page("m@2")],
    ),
    provisional("a version that was replaced", drifting(degraded=0) + serving("pets", 0)),
    Case(
        "StreamevalNoEvents",
        "warning",
        "a version that was replaced",
        [series("evaluated_events_total", 500, model="m@1"), *serving("m@1", 0)],
    ),
    accuracy(
        "globs, versions and a model's own windows",
        [
            *(
                row
                for name in ("spam-us@1", "spam-e.u@2", "spam-exu")
                for row in measured(0.6, name)
            ),
            *measured(0.6, "slow", window="7d"),
            *measured(0.6, "pets", window="7d"),
        ],
        [
            *(below(0.6, 0.8, "spam-us@1"), below(0.6, 0.7, "spam-e.u@2")),
            *(below(0.6, 0.8, "spam-exu"), below(0.6, 0.9, "slow", window="7d")),
        ],
        config=FLEET,
    ),
    recall(
        "other classes keep the glob's target",
        measured(0.4, "spam-e.u", "spam") + measured(0.4, "spam-e.u", "ham"),
        [below(0.4, 0.5, "spam-e.u", "spam"), below(0.4, 0.99, "spam-e.u", "ham")],
        flags=TARGETS,
        config=FLEET,
    ),
]
