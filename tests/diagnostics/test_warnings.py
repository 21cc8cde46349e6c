"""Inputs that would give a wrong number which looks right, and what is said of each."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

RANDOM = np.random.default_rng(0)
COIN = RANDOM.integers(0, 2, 400).tolist()
ANIMALS = RANDOM.choice(["cat", "dog", "fox"], 400).tolist()


def rows(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def flags(settings):
    for name, values in settings.items():
        for value in values if isinstance(values, tuple) else [values]:
            yield from (f"--{name.replace('_', '-')}", str(value))


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def live(rig):
    return rig.status().snapshot


class Case(NamedTuple):
    code: str
    #: The numbers that it withholds. With None it is a warning.
    withholds: str | None
    events: list
    settings: dict
    #: What its message must say.
    words: list


SCORED = {"score_field": "s"}
CASES = {
    "codes for names": Case(
        "disjoint_classes",
        "all",
        rows(y_true=["cat", "dog", "dog", "cat"], y_pred=[0, 1, 1, 0]),
        {},
        ["--config prediction-alias=", "'cat'"],
    ),
    "a renamed class": Case(
        "disjoint_classes",
        "all",
        rows(y_true=ANIMALS, y_pred=[label.replace("cat", "feline") for label in ANIMALS]),
        {},
        ["'cat'", "'feline'"],
    ),
    "a prediction in bold": Case(
        "disjoint_classes",
        None,
        rows(y_true=ANIMALS, y_pred=[*ANIMALS[:300], *(f"**{label}**" for label in ANIMALS[300:])]),
        {},
        ["--config 'prediction-alias=**cat**=cat'"],
    ),
    "probabilities as predictions": Case(
        "many_rejects",
        "all",
        rows(y_true=[0, 1] * 50, y_pred=[0, 1, 0, 1, 0] + [0.3] * 95),
        {},
        ["95 of 100", "--score-field", "--max-rejected 0.95"],
    ),
    "a stray probability": Case(
        "many_rejects", None, rows(y_true=[0, 1, 1], y_pred=[0, 1, 0.3]), {}, ["1 of 3"]
    ),
    "confidences as scores": Case(
        "score_disagrees",
        "scores",
        rows(y_true=[0, 0, 1, 1], y_pred=[0, 0, 1, 1], s=[0.9, 0.8, 0.7, 0.95]) * 50,
        SCORED,
        ["--confidence-field", "--positive"],
    ),
    "the other class's scores": Case(
        "score_disagrees",
        "scores",
        rows(y_true=COIN, y_pred=COIN, s=[0.8 - 0.6 * label for label in COIN]),
        SCORED,
        ["--positive"],
    ),
    "scores of no class": Case(
        "no_positive_class",
        "scores",
        rows(y_true=["ham", "spam"], y_pred=["ham", "spam"], s=[0.1, 0.9]) * 50,
        SCORED,
        ["--positive"],
    ),
    "words as scores": Case(
        "invalid_scores",
        "scores",
        rows(y_true=COIN, y_pred=COIN, s=["oops"] * 400),
        SCORED,
        ["100.0%", "--score-field"],
    ),
    "a misspelled score": Case(
        "field_never_found",
        None,
        rows(y_true=COIN, y_pred=COIN, prob=COIN),
        {"score_field": "proba"},
        ["--score-field proba", "'prob'"],
    ),
    "a misspelled segment": Case(
        "field_never_found",
        None,
        rows(y_true=COIN, y_pred=COIN, region=ANIMALS),
        {"segment": ("regoin",)},
        ["--segment regoin", "'region'"],
    ),
    "a limit on classes": Case(
        "classes_folded",
        None,
        rows(y_true=range(150), y_pred=range(150)),
        {"max_classes": 100},
        ["33.3%", "--max-classes 100"],
    ),
    "too many values": Case(
        "classes_folded",
        None,
        rows(y_true=COIN, y_pred=COIN, user=range(400)),
        {"segment": ("user",)},
        ["'user'", "--max-segment-values"],
    ),
    "a word for no label": Case(
        "missing_as_class",
        "all",
        rows(y_true=[*COIN, *["NA"] * 100], y_pred=[*COIN, *COIN[:100]]),
        {},
        ["'NA'", "--config truth-alias=NA="],
    ),
}


def each(*names):
    names = names or list(CASES)
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


def assert_is_told(case, caveats):
    assert [(warning.code, warning.withholds) for warning in caveats] == [
        (case.code, case.withholds)
    ]
    assert [word for word in case.words if word not in caveats[0].message] == []


def assert_is_shown(case, rig):
    assert_is_told(case, live(rig).caveats)
    scrape = rig.scrape()
    assert scrape.total("numbers_withheld" if case.withholds else "warning_active", code=case.code)
    assert bool(scrape.find("accuracy")) == (case.withholds != "all")
    assert not (case.withholds and scrape.find("roc_auc"))


@each()
def test_in_a_file(evaluate, case):
    def run(form):
        return evaluate(lines(case.events), *flags(case.settings), name="e.jsonl", form=form)

    if case.withholds:
        for refused in map(run, ["json", "table", "html", "prometheus", "csv"]):
            assert (refused.code, bool(refused.stdout)) == (2, case.withholds != "all")
            assert [word for word in case.words if word not in refused.stderr] == []
        if case.withholds == "scores":
            window = json.loads(run("json").stdout)["models"]["default"]["windows"]["all"]
            assert (window["accuracy"], window.get("roc_auc")) == (1, None)
        return
    (warning,) = run("json").report["warnings"]
    assert (warning["code"], warning["withholds"]) == (case.code, None)
    assert [word for word in case.words if word not in warning["message"]] == []
    assert warning["message"] in run("table").stdout
    assert case.code in run("html").stdout
    assert f'streameval_warning_active{{code="{case.code}"' in run("prometheus").stdout


@each()
def test_on_a_topic(caplog, case):
    assert_is_shown(case, rig := Rig(**case.settings).send(*case.events))
    live(rig.send(*case.events).wait(3))
    assert caplog.text.count(case.code) == 1


@each()
def test_in_a_join(case):
    events = [{"id": number, **event} for number, event in enumerate(case.events)]
    rig = JoinRig(**case.settings)
    rig.send(*({key: event[key] for key in event if key != "y_true"} for event in events))
    rig.label(
        *({key: event[key] for key in event if key not in ("y_pred", "s")} for event in events)
    )
    found = live(rig).caveats
    assert_is_told(case, found[:1])
    assert {warning.code for warning in found} == {case.code}
    assert bool(rig.scrape().find("accuracy")) == (case.withholds != "all")


@each()
def test_through_tallies(case):
    assert_is_shown(case, ReaderRig(**case.settings).send(*tallied(case.events, **case.settings)))


@each(*(name for name, case in CASES.items() if case.settings in ({}, SCORED)))
def test_in_python(case):
    table, evaluator = pd.DataFrame(case.events, dtype=object), Evaluator()
    evaluator.update_many(table.y_true, table.y_pred, score=table.get("s"))
    if case.withholds:
        with pytest.raises(ValueError, match=case.code):
            evaluator.report()
    else:
        assert [warning.code for warning in evaluator.report().warnings] == [case.code]


@each(*(name for name, case in CASES.items() if case.withholds))
def test_a_refusal_outlasts_a_restart(tmp_path, case):
    with Rig(tmp_path, **case.settings) as rig:
        rig.send(*case.events).scrape()
    with Rig(tmp_path, **case.settings) as rig:
        assert_is_shown(case, rig)


def test_sets_of_tags_are_no_batch(evaluate):
    tags = [(["a", "b"], ["a", "c"]), (["a"], ["a", "b"]), (["b", "c"], ["c"]), (["c"], ["c"])]
    events = [{"y_true": truth, "y_pred": prediction} for truth, prediction in tags] * 50
    refused = evaluate(lines(events), name="e.jsonl")
    assert (refused.code, refused.stdout) == (2, "")
    assert "--multi-label" in refused.stderr
    assert "looks_multi_label" in [warning.code for warning in live(Rig().send(*events)).refusals]
    batches = [{"y_true": ANIMALS[at : at + 8], "y_pred": ANIMALS[:8]} for at in range(390)]
    assert codes(evaluate(lines(batches), name="e.jsonl").report) == []


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [3, 30, 3000])
def test_a_model_that_is_merely_bad_gets_none(evaluate, seed, size):
    random = np.random.default_rng(seed)
    truth, score = random.integers(0, 2, size), random.random(size)
    models = {
        "coin": (score > 0.5, score),
        "inverted": (1 - truth, abs(1 - truth - score / 3)),
        "constant": (0 * truth, score / 3),
        "cautious": (score > 0.9, score),
    }
    table = pd.concat(
        pd.DataFrame({"model": name, "y_true": truth, "y_pred": made.astype(int), "s": scores})
        for name, (made, scores) in models.items()
    )
    assert codes(evaluate(table.to_csv(index=False), "--score-field", "s").report) == []


@pytest.mark.slow
@each("probabilities as predictions", "a stray probability", "a misspelled score")
def test_it_goes_away_with_its_cause(case):
    rig = Rig(**case.settings).send(*case.events * 3)
    assert_is_told(case._replace(words=[]), live(rig).caveats)
    scores = [0.2 + 0.6 * label for label in COIN]
    for minute in range(1, 9):
        good = rows(y_true=COIN, y_pred=COIN, s=scores, proba=scores) * 25
        rig.send(*good, now=NOW + 600 * minute)
    assert not rig.status(NOW + 4800).snapshot.caveats
    assert rig.scrape(NOW + 4800).value("warnings") == 0


def test_a_gate_fails_on_scraps(evaluate):
    scraps = pd.DataFrame(CASES["probabilities as predictions"].events).to_csv(index=False)
    failed = evaluate(scraps, "--max-rejected", "0.95", "--fail-under", "accuracy=0.9")
    assert failed.code == 1
    assert "rejected_ratio" in failed.stderr
    assert evaluate(scraps, "--max-rejected", "0.95").code == 0
    for line, code in [(0.96, 0), (0.9, 1)]:
        gates = "--fail-under", "accuracy=0.9", "--fail-over", f"rejected_ratio={line}"
        assert evaluate(scraps, "--max-rejected", "0.95", *gates).code == code


def test_abstentions_are_mistakes_unless_they_are_to_be_rejected(evaluate):
    events = rows(y_true=list("aabbb"), y_pred=["a", "", "b", "b", "a"])
    table = pd.DataFrame(events).to_csv(index=False)
    assert evaluate(table, "--missing-prediction", "reject").all["accuracy"] == 0.75
    wrong = evaluate(table)
    assert (wrong.all["accuracy"], codes(wrong.report), wrong.rejects) == (0.6, [], [])
    absent = [{key: value for key, value in event.items() if value} for event in events]
    for stream in events, absent:
        assert Rig().send(*stream).report().accuracy == 0.6
        assert Rig(missing_prediction="reject").send(*stream).report().accuracy == 0.75
    for evaluator, accuracy in [(Evaluator(), 0.6), (Evaluator(missing_prediction="reject"), 0.75)]:
        evaluator.update_many(list("aabbb"), ["a", None, "b", "b", "a"])
        assert evaluator.report().accuracy == accuracy


def test_padding_is_left_out_without_a_reject(evaluate):
    done = evaluate("y_true,y_pred\n1,1\n0,0\n-100,1\n-100,0\n", "--where", "y_true!=-100")
    assert (done.all["events"], done.all["accuracy"], done.rejects) == (2, 1, [])
    assert codes(done.report) == []


def test_guesses_are_said(evaluate):
    table = f"obs,.pred_class,ts,p\n1,1,{NOW * 1000:.0f},0.9\n0,0,{NOW * 1000:.0f},0.2\n"
    done = evaluate(table, "--score-field", "p", form="table")
    said = done.stdout + done.stderr
    for word in "'obs'", "'.pred_class'", "'ts'", "milliseconds", "positive class is '1'":
        assert word in said


def test_without_a_guess_it_prints_a_command_that_works(evaluate):
    table = "id,gold_answer,model_output\n" + "".join(f"{n},a{n % 2},a{n % 2}\n" for n in range(9))
    refused = evaluate(table)
    mend = "--truth-field gold_answer --prediction-field model_output"
    assert refused.code == 2
    assert mend in refused.stderr
    assert evaluate(table, *mend.split()).all["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("census_ma_employment", "--score-field probability --segment year"),
        ("cifar10_test", "--confidence-field confidence"),
        ("imagenet_val", ""),
    ],
)
def test_real_predictions_get_none(evaluate, real_file, name, more):
    assert codes(evaluate(real_file(name), *more.split()).report) == []


@pytest.mark.parametrize("setting", ["truth_field", "weight_field"])
def test_a_worker_that_reads_other_fields_than_its_reader_expects(setting):
    events = rows(y_true=COIN, y_pred=COIN, mine=COIN, yours=COIN)
    reader = ReaderRig(**{setting: "mine"}).send(*tallied(events, **{setting: "yours"}))
    assert [warning.code for warning in live(reader).caveats] == ["worker_mismatch"]
    assert not live(reader.send(*tallied(events, **{setting: "mine"}))).caveats


def test_a_topic_that_gave_only_rejects_is_remembered_until_it_gives_an_event(tmp_path):
    with Rig(tmp_path) as rig:
        rig.send({"answer": 1, "y_pred": 1})
    with Rig(tmp_path) as rig:
        assert [warning.code for warning in live(rig).caveats] == ["only_rejects"]
        assert live(rig.send({"y_true": 1, "y_pred": 1})).caveats == []
