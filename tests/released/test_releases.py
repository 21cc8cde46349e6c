"""What users stored with a release opens whole, and what its docs showed keeps working."""

import json
import shutil

import pytest

from tests.golden import ROOT
from tests.released import RELEASES, cases, surface, use
from tests.released.breaks import BREAKS
from tests.reports import allow_for_weighted_intervals, differences

#: numpy adds up in another order on another processor, which moves a metric's last digit.
LAST_DIGIT = 1e-14
#: So do batches that are cut elsewhere, a little further.
LAST_DIGITS = 1e-11
FIRST = RELEASES[0]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
STATES = [
    pytest.param(use.with_tallies(case, folder), folder, id=f"{release.name}-{case.name}")
    for release in RELEASES
    for case in cases.cases(release)
    for folder in [release / case.name]
]
each_state = pytest.mark.parametrize(("case", "folder"), STATES)
each_reader = pytest.mark.parametrize(
    ("case", "folder"), [state for state in STATES if state.values[0].is_reader]
)


def assert_same(report, file, tolerance=LAST_DIGIT):
    """The report may have gained keys. All that the release gave must be there, in its order."""
    then, reworded = json.loads(file.read_text()), ("message",)
    allow_for_reworded_verdicts(report, then)
    if file.is_relative_to(FIRST):
        allow_for_the_first_release(report, then, has_read_on=file.name.startswith("later"))
        tolerance, reworded = LAST_DIGITS, (*reworded, "detail")
    allow_for_weighted_intervals(report, then, is_new=file.parent in RELEASES)
    assert list(differences(report, then, tolerance, reworded)) == []


def assert_same_after_reading(report, file):
    """Examples are a sample of the events, and warnings go by which topic was read first."""
    then = json.loads(file.read_text())
    for name, model in then["models"].items():
        for alarms in zip(report["models"][name]["alarms"], model["alarms"], strict=True):
            if "examples" in alarms[1]:
                alarms[0]["examples"] = alarms[1]["examples"]
        if model.get("comparison", {}).get("paired") is False:
            allow_for_classes_by_step(report["models"][name]["comparison"], model["comparison"])
        if file.parent.name == "shadow":
            allow_for_steps_by_the_labels_time(report["models"][name], model)
    if file.parent.name == "baseline":
        allow_for_the_true_onset(report, then, first_bad=6000)
    assert_same(report | {"warnings": then.get("warnings")}, file, LAST_DIGITS)


def allow_for_reworded_verdicts(report, then):
    """A verdict's reason is prose, like a `message`. It had rates as decimals."""
    for name, model in then["models"].items():
        if "reason" in model.get("comparison", {}):
            model["comparison"]["reason"] = report["models"][name]["comparison"]["reason"]


def allow_for_examples_after_the_recovery(report, then):
    """They went on until an alarm cleared. Now they end with its incident."""
    for name, model in then["models"].items():
        for ours, theirs in zip(report["models"][name]["alarms"], model["alarms"], strict=True):
            if theirs.get("examples"):
                times = [example["time"] for example in ours["examples"]]
                assert ours["onset"] <= times[0] <= times[-1] <= theirs["examples"][-1]["time"]
                ours["examples"] = theirs["examples"]


def allow_for_the_true_onset(report, then, first_bad):
    """The first alarm was dated before the event `first_bad`, so its rates had healthy events."""
    ours, theirs = (each["models"]["pets"]["alarms"][0] for each in (report, then))
    (event,) = cases.simulated(range(first_bad, first_bad + 1), 0)
    assert theirs["onset"] < ours["onset"] == event["ts"]
    assert ours["observed"] == pytest.approx(0.375, abs=0.03)
    moved = {"onset", "expected", "observed", "count", "events"}
    ours |= {key: theirs[key] for key in moved & theirs.keys()}


def allow_for_classes_by_step(comparison, then):
    """Its unpaired differences of recall were those of plain totals, and now go by step."""
    rows = {row["class"]: row for row in comparison["classes"]}
    comparison["classes"] = [rows[theirs["class"]] for theirs in then["classes"]]
    for ours, theirs in zip(comparison["classes"], then["classes"], strict=True):
        assert ours["recall_difference"] == pytest.approx(theirs["recall_difference"], abs=0.06)
        ours["recall_difference"] = theirs["recall_difference"]


def allow_for_steps_by_the_labels_time(model, then):
    """With `--join-time prediction`, its steps ended two seconds later, which is ten events."""
    ours, theirs = model["baseline"], then["baseline"]
    assert (ours["events"], ours["complete"]) == (theirs["events"] - 10, theirs["complete"])
    assert ours["accuracy"] == pytest.approx(theirs["accuracy"], abs=10 / ours["events"])
    model["baseline"] = theirs


def allow_for_the_first_release(report, then, has_read_on):
    """It listed alarms in another order, and took up to one step longer to clear one."""
    for name, model in then["models"].items():
        lists = report["models"][name]["alarms"], model["alarms"]
        for alarms in lists:
            alarms.sort(
                key=lambda alarm: (alarm["detected"], alarm["signal"], alarm["class"] or "")
            )
        for ours, theirs in zip(*lists, strict=True) if has_read_on else ():
            if (
                ours["cleared"]
                and theirs["cleared"]
                and 0 < theirs["cleared"] - ours["cleared"] < 11
            ):
                ours["cleared"] = theirs["cleared"]


def test_a_missing_key_or_a_changed_value_is_found():
    then = {"a": [{"b": 0.5, "message": "old"}], "c": None}
    now = {"a": [{"b": 0.5, "message": "new"}], "c": None, "d": 1}
    assert list(differences(now, then, reworded=("message",))) == []
    assert list(differences({"a": [{"b": 0.5 + 1e-13}], "c": None}, then, LAST_DIGIT)) == [
        "report.a[0].b is 0.5000000000001, and was 0.5",
        "report.a[0].message is missing",
    ]


def test_the_latest_release_has_stored_each_kind_of_thing():
    def report(case):
        return json.loads((RELEASES[-1] / case / "report.json").read_text())

    def open_alarms(model):
        return {
            (alarm["signal"], alarm["class"]) for alarm in model["alarms"] if not alarm["cleared"]
        }

    canary, shadow = (report(case)["models"]["pets@2"] for case in ("versions", "shadow"))
    assert (canary["baseline"]["inherited_from"], canary["comparison"]["verdict"]) == (
        "pets@1",
        "worse",
    )
    assert (shadow["comparison"]["paired"], report("shadow")["join"]["pending"]["prediction"]) == (
        True,
        400,
    )
    assert ("miss", "spam") in open_alarms(report("tags")["models"]["pets"])
    assert ("error", None) in open_alarms(report("hourly")["models"]["pets"])


@each_state
def test_a_state_opens_whole_and_goes_on_as_it_did(case, folder, kafka, launch, tmp_path):
    """Alarms start and clear, waiting events pair, and later tallies add up."""
    state, saved_again = (shutil.copytree(folder, tmp_path / name) for name in ("state", "again"))
    for _ in ("as the release wrote it", "after this version has saved it"):
        run = use.start(launch, case, saved_again)
        assert_same(run.report(), folder / "report.json")
        assert run.stop() == 0
    run = use.read_on(launch, case, state, kafka)
    assert_same_after_reading(run.report(), folder / "later-report.json")


@each_reader
def test_tallies_add_up_as_they_did(case, folder, kafka, launch, tmp_path):
    use.fill(kafka, case, case.before)
    assert use.start(launch, case, tmp_path / "state", kafka.address).ready().stop() == 0
    assert_same(use.start(launch, case, tmp_path / "state").report(), folder / "report.json")


@each_release
def test_a_test_set_gives_the_same_report(release):
    assert_same(use.evaluated(cases.held_out_lines()), release / "baseline.json", LAST_DIGITS)


@each_release
def test_a_baseline_file_gives_the_same_alarms(release):
    report, file = use.judged_against(release / "baseline.json"), release / "report.json"
    allow_for_examples_after_the_recovery(report, json.loads(file.read_text()))
    allow_for_the_true_onset(report, json.loads(file.read_text()), first_bad=6600)
    assert_same(report, file, LAST_DIGITS)


def test_all_that_the_docs_showed_is_there_or_has_an_upgrade_step(launch, tmp_path):
    offered = surface.offered(use.start(launch, cases.cases(FIRST)[0], tmp_path / "state"))
    shown = {line for each in RELEASES for line in (each / "surface.txt").read_text().splitlines()}
    assert sorted(shown - offered) == sorted(BREAKS)
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text().split())
    assert [words for words in BREAKS.values() if words not in changelog] == []


@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        ("command run --state-dir", True),
        ("command run --state", False),
        ("config state_dir", True),
        ("python Evaluator.report takes now=None", True),
        ("python Evaluator.report takes brief=None", False),
        ("python Report.per_class", False),
    ],
)
def test_only_names_in_the_docs_are_promised(line, is_shown):
    assert surface.is_shown(line, "Give `--state-dir`, or call `report(now=5)`.") == is_shown
