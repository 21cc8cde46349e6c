"""Inputs that give a wrong number which looks right, and what is said of each."""

import json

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
    return [own["code"] for own in document["warnings"]]


def live(rig):
    return rig.status().snapshot


#: The code, the events, the settings, and words of the message.
CASES = [
    (
        "disjoint_classes",
        rows(y_true=[0, 1, 1, 0], y_pred=["LABEL_0", "LABEL_1", "LABEL_1", "LABEL_0"]),
        {},
        ["aliases", "LABEL_0"],
    ),
    (
        "disjoint_classes",
        rows(y_true=ANIMALS, y_pred=[own.replace("cat", "feline") for own in ANIMALS]),
        {},
        ["'cat'", "'feline'"],
    ),
    (
        "many_rejects",
        rows(y_true=[0, 1] * 50, y_pred=[0, 1, 0, 1, 0] + [0.3] * 95),
        {},
        ["95 of 100", "--score-field"],
    ),
    (
        "many_rejects",
        rows(y_true=list("aabbb"), y_pred=["a", "", "b", "b", "a"]),
        {},
        ["1 of 5", "--missing-prediction"],
    ),
    (
        "score_disagrees",
        rows(y_true=[0, 0, 1, 1], y_pred=[0, 0, 1, 1], s=[0.9, 0.8, 0.7, 0.95]) * 50,
        {"score_field": "s"},
        ["--confidence-field", "--positive"],
    ),
    (
        "score_disagrees",
        rows(y_true=COIN, y_pred=COIN, s=[0.8 - 0.6 * own for own in COIN]),
        {"score_field": "s"},
        ["--positive"],
    ),
    (
        "no_positive_class",
        rows(y_true=["ham", "spam"], y_pred=["ham", "spam"], s=[0.1, 0.9]) * 50,
        {"score_field": "s"},
        ["--positive"],
    ),
    (
        "invalid_scores",
        rows(y_true=COIN, y_pred=COIN, s=[5 + 90 * own for own in COIN]),
        {"score_field": "s"},
        ["400 of 400", "--score-field"],
    ),
    (
        "field_never_found",
        rows(y_true=COIN, y_pred=COIN, prob=COIN),
        {"score_field": "proba"},
        ["--score-field proba", "'prob'"],
    ),
    (
        "field_never_found",
        rows(y_true=COIN, y_pred=COIN, region=ANIMALS),
        {"segment": ("regoin",)},
        ["--segment regoin", "'region'"],
    ),
    (
        "classes_folded",
        rows(y_true=range(1500), y_pred=range(1500)),
        {},
        ["33.3%", "--max-classes 1000"],
    ),
    (
        "classes_folded",
        rows(y_true=COIN, y_pred=COIN, user=range(400)),
        {"segment": ("user",)},
        ["'user'", "--max-segment-values"],
    ),
    (
        "missing_as_class",
        rows(y_true=[*COIN, "NA"], y_pred=[*COIN, 1]),
        {},
        ["'NA'", "--where"],
    ),
]
EACH = pytest.mark.parametrize(
    ("code", "events", "settings", "words"), CASES, ids=[case[0] for case in CASES]
)


@EACH
def test_in_a_file(evaluate, code, events, settings, words):
    def run(form):
        return evaluate(lines(events), *flags(settings), name="e.jsonl", form=form)

    (warning,) = run("json").report["warnings"]
    assert warning["code"] == code
    assert [word for word in words if word not in warning["message"]] == []
    assert warning["message"] in run("table").stdout
    assert code in run("html").stdout
    assert f'streameval_warning_active{{code="{code}"' in run("prometheus").stdout


@EACH
def test_on_a_topic(caplog, code, events, settings, words):
    rig = Rig(**settings).send(*events)
    (warning,) = live(rig).caveats
    assert warning.code == code
    assert [word for word in words if word not in warning.message] == []
    assert rig.scrape().value("warning_active", code=code) == 1
    live(rig.send(*events).wait(3))
    assert caplog.text.count(code) == 1


@EACH
def test_in_a_join(code, events, settings, words):
    events = [{"id": number, **event} for number, event in enumerate(events)]
    rig = JoinRig(**settings)
    rig.send(*({key: own[key] for key in own if key != "y_true"} for own in events))
    rig.label(*({key: own[key] for key in own if key not in ("y_pred", "s")} for own in events))
    found = live(rig).caveats
    assert {own.code for own in found} == {code}
    assert f'streameval_warning_active{{code="{code}"' in rig.text()
    assert [word for word in words if word not in found[0].message] == []


@pytest.mark.parametrize("case", [0, 1, 2, 3, 4, 5, 6, 7, 10, 12])
def test_in_python(case):
    code, events, _, _ = CASES[case]
    table, evaluator = pd.DataFrame(events, dtype=object), Evaluator()
    evaluator.update_many(table.y_true, table.y_pred, score=table.get("s"))
    assert [own.code for own in evaluator.report().warnings] == [code]


def test_sets_of_tags_are_no_batch(evaluate):
    tags = [(["a", "b"], ["a", "c"]), (["a"], ["a", "b"]), (["b", "c"], ["c"]), (["c"], ["c"])]
    events = [{"y_true": truth, "y_pred": prediction} for truth, prediction in tags] * 50
    assert "looks_multi_label" in codes(evaluate(lines(events), name="e.jsonl").report)
    assert "looks_multi_label" in [own.code for own in live(Rig().send(*events)).caveats]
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
@pytest.mark.parametrize("case", [0, 2, 4, 7, 8])
def test_it_goes_away_with_its_cause(case):
    code, events, settings, _ = CASES[case]
    rig = Rig(**settings).send(*events * 5)
    assert [own.code for own in live(rig).caveats] == [code]
    scores = [0.2 + 0.6 * own for own in COIN]
    for minute in range(1, 9):
        good = rows(y_true=COIN, y_pred=COIN, s=scores, proba=scores) * 25
        rig.send(*good, now=NOW + 600 * minute)
    assert not rig.status(NOW + 4800).snapshot.caveats
    assert rig.scrape(NOW + 4800).value("warnings") == 0


def test_a_gate_fails_on_scraps(evaluate):
    scraps = pd.DataFrame(CASES[2][1]).to_csv(index=False)
    failed = evaluate(scraps, "--fail-under", "accuracy=0.9")
    assert failed.code == 1
    assert "rejected_ratio" in failed.stderr
    assert evaluate(scraps).code == 0
    for line, code in [(0.96, 0), (0.9, 1)]:
        gates = "--fail-under", "accuracy=0.9", "--fail-over", f"rejected_ratio={line}"
        assert evaluate(scraps, *gates).code == code


def test_abstentions_count_as_mistakes_on_request(evaluate):
    events = CASES[3][1]
    table = pd.DataFrame(events).to_csv(index=False)
    assert evaluate(table).all["accuracy"] == 0.75
    wrong = evaluate(table, "--missing-prediction", "wrong")
    assert (wrong.all["accuracy"], codes(wrong.report), wrong.rejects) == (0.6, [], [])
    absent = [{key: value for key, value in own.items() if value} for own in events]
    for stream in events, absent:
        assert Rig(missing_prediction="wrong").send(*stream).report().accuracy == 0.6
    evaluator = Evaluator(missing_prediction="wrong")
    evaluator.update_many(list("aabbb"), ["a", None, "b", "b", "a"])
    assert evaluator.report().accuracy == 0.6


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


@EACH
def test_through_tallies(code, events, settings, words):
    reader = ReaderRig(**settings).send(*tallied(events, **settings))
    assert [own.code for own in live(reader).caveats] == [code]


@pytest.mark.parametrize("setting", ["truth_field", "weight_field"])
def test_a_worker_that_reads_other_fields_than_its_reader_expects(setting):
    events = rows(y_true=COIN, y_pred=COIN, mine=COIN, yours=COIN)
    reader = ReaderRig(**{setting: "mine"}).send(*tallied(events, **{setting: "yours"}))
    assert [own.code for own in live(reader).caveats] == ["worker_mismatch"]
    assert not live(reader.send(*tallied(events, **{setting: "mine"}))).caveats


@pytest.mark.parametrize("case", [0, 2, 4, 10])
def test_it_outlasts_a_restart(tmp_path, case):
    code, events, settings, _ = CASES[case]
    with Rig(tmp_path, **settings) as rig:
        rig.send(*events)
    with Rig(tmp_path, **settings) as rig:
        assert [own.code for own in live(rig.send(*events[:4], *events[-4:])).caveats] == [code]


def test_a_topic_that_gave_only_rejects_is_remembered_until_it_gives_an_event(tmp_path):
    with Rig(tmp_path) as rig:
        rig.send({"answer": 1, "y_pred": 1})
    with Rig(tmp_path, truth_field="answer") as rig:
        assert [own.code for own in live(rig).caveats] == ["only_rejects"]
        assert live(rig.send({"answer": 1, "y_pred": 1})).caveats == []
