from functools import partial

from tests.export.rules.case import TARGETS, Case, alert, series
from tests.export.rules.drift_cases import drifting, firm, page, provisional
from tests.export.rules.target_cases import accuracy, below, measured, recall

worse = partial(Case, "StreamevalChallengerWorse", "warning")
refused = partial(Case, "StreamevalReloadFailed", "warning")
WORSE = 'Model "m@2" is worse than its champion "m@1". Its accuracy differs by -2.50 points.'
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


def challenger(verdict="worse", events="0+60x60"):
    gauge = partial(series, model="m@2", champion="m@1")
    return [
        *(
            gauge("comparison_verdict", int(v == verdict), verdict=v)
            for v in ("worse", "undecided")
        ),
        gauge("comparison_accuracy_difference", -0.025),
        series("evaluated_events_total", events, model="m@2"),
    ]


def serving(model, value):
    return [series("version_serving", value, model=model)]


CASES = [
    worse("a verdict", challenger(), [alert(WORSE, model="m@2", champion="m@1")]),
    worse("no verdict", challenger("undecided")),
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
