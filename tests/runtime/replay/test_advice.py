"""Each suggested command is run here as it was printed. The events are simulated."""

import json
import shlex

import pandas as pd
import pytest

from tests.evaluating import Outcome
from tests.services.program import call

TRUTHS, PREDICTIONS = list("aabbb") * 8, list("abbbb") * 8


def commands(outcome):
    assert outcome.code == 2
    lines = outcome.stderr.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  streameval ")]


def followed(outcome, stdin=None):
    done = (call(*command, input=stdin) for command in commands(outcome))
    return [Outcome(each.returncode, each.stdout, each.stderr) for each in done]


def counts(outcome, stdin=None):
    return [(each.all["events"], each.all["accuracy"]) for each in followed(outcome, stdin)]


def lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events)


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def test_where_two_readings_fit_both_are_printed(evaluate):
    refused = evaluate(table(winner=TRUTHS, label=PREDICTIONS))
    assert "choose the one that you mean" in refused.stderr
    assert {tuple(command[-4:]) for command in commands(refused)} == {
        ("--truth-field", "winner", "--prediction-field", "label"),
        ("--truth-field", "label", "--prediction-field", "winner"),
    }
    assert counts(refused) == [(40, 0.8)] * 2


def test_neither_of_two_models_is_chosen(evaluate):
    refused = evaluate(table(y_true=TRUTHS, small=PREDICTIONS, large=TRUTHS))
    assert sorted(counts(refused)) == [(40, 0.8), (40, 1)]


@pytest.mark.parametrize("names", ["gold,label", "label,model_output", "expected,answer"])
def test_a_name_tells_the_sides_apart(evaluate, names):
    (done,) = followed(evaluate(f"{names}\na,a\na,b\nb,b\n"))
    assert done.all["confusion"] == [[1, 1], [0, 1]]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "stdin"])
@pytest.mark.parametrize("predictions", [PREDICTIONS, list("bbaaa") * 8])
def test_a_nested_name_and_no_threshold(evaluate, form, predictions):
    events = [
        {"intent": truth, "intent_prediction": {"name": made, "confidence": 0.2}}
        for truth, made in zip(TRUTHS, predictions, strict=True)
    ]
    content = pd.DataFrame(events).to_parquet() if form == "parquet" else lines(events)
    stdin = content if form == "stdin" else None
    refused = evaluate(content, "--truth-field", "intent", name=f"e.{form}", stdin=stdin)
    (command,) = commands(refused)
    assert command[-2:] == ["--prediction-field", "intent_prediction.name"]
    assert counts(refused, stdin) == [(40, 0.8 if predictions is PREDICTIONS else 0)]


def test_the_other_flags_are_kept(evaluate):
    content = table(gold=TRUTHS, guess=PREDICTIONS, part=["a b", "c"] * 20, ts=range(40))
    flags = "--where", "part=a b", "--no-times", "--window", "3", "--window", "5"
    (done,) = followed(evaluate(content, *flags, "--truth-field", "glod"))
    sizes = {name: window["events"] for name, window in done.model["windows"].items()}
    assert sizes == {"last_3": 3, "last_5": 5, "all": 20}


def test_every_file_is_kept(evaluate, save):
    others = [save("gold,guess\na,a\n", f"{number}.csv") for number in range(25)]
    assert counts(evaluate("gold,guess\na,a\nb,b\n", *others)) == [(27, 1)]


@pytest.mark.parametrize("flags", [(), ("--prediction-field", "y_pred")])
def test_probabilities_get_a_threshold(evaluate, flags):
    content = table(y_true=[0, 1, 1, 0], y_pred=[0.2, 0.9, 0.4, 0.1])
    assert counts(evaluate(content, *flags)) == [(4, 0.75)]


@pytest.mark.parametrize(
    "content",
    [
        table(gold=["a", "b", "b", None] * 10, guess=PREDICTIONS),
        table(gold=["cat", "dog"] * 20, guess=[0, 1] * 20),
        table(gold=["cat", "dog"] * 20, p=[0.2, 0.7] * 20),
        table(y_true=[0, 1] * 20, prediction_id=range(40)),
    ],
    ids=["rows are dropped", "classes differ", "no positive class", "an id"],
)
def test_what_would_not_work_is_not_suggested(evaluate, content):
    assert commands(evaluate(content)) == []


@pytest.mark.parametrize("layout", ["line", "indented", "a row on each line"])
@pytest.mark.parametrize("padding", [0, 7000])
@pytest.mark.parametrize("names", [("target", "prediction"), ("gold", "guess")])
def test_a_list_of_events_inside_an_object(evaluate, layout, padding, names):
    rows = [
        {names[0]: "ab"[n % 2], names[1]: "ab"[n % 2 and n > 33], "text": "x" * padding}
        for n in range(187)
    ]
    document = {"model": "m", "config": {"seed": 1}, "outputs": rows}
    text = json.dumps(document, indent=2 if layout == "indented" else None)
    text = text.replace('{"' + names[0], '\n{"' + names[0]) if "each" in layout else text
    done = evaluate(text, name="e.json")
    (done,) = followed(done) if "gold" in names else [done]
    assert (done.report["models"]["m"]["windows"]["all"]["events"], done.rejects) == (187, [])
    assert done.all["accuracy"] == 170 / 187


def test_a_path_may_begin_with_the_list_but_not_pick_one_of_its_events(evaluate):
    text = json.dumps({"rows": [{"gold": "ab"[n % 2], "guess": "a"} for n in range(8)]})
    flags = "--truth-field rows.gold --prediction-field rows.guess"
    assert evaluate(text, *flags.split(), name="e.json").all["events"] == 8
    refused = evaluate(text, *flags.replace(".", ".0.").split(), name="e.json")
    assert set(counts(refused)) == {(8, 0.5)}


@pytest.mark.parametrize(
    "message",
    [
        {"rows": [{"gold": t, "guess": p} for t, p in zip(TRUTHS, PREDICTIONS, strict=True)]},
        {"gold": TRUTHS, "guess": PREDICTIONS},
    ],
    ids=["objects", "parallel lists"],
)
def test_advice_never_takes_the_first_of_many(evaluate, message):
    assert counts(evaluate(lines([message] * 3), name="e.jsonl")) == [(120, 0.8)]


CONLL = 'Acme NNP B-NP I-NP\nsaid VBD B-VP B-VP\n" " O O\n, , O O\nit PRP B-NP B-NP\n\n' * 6


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CONLL, ()),
        (CONLL.replace(" ", "\t"), ()),
        (CONLL, ("--truth-field", "B-NP", "--prediction-field", "I-NP")),
        ("1,0\n1,1\n0,0\n0,0\n1,1\n" * 6, ()),
        ("cat;dog\ncat;cat\ndog;dog\ndog;dog\ncat;cat\n" * 6, ()),
    ],
    ids=range(5),
)
def test_without_a_header_all_rows_count(evaluate, content, flags):
    refused = evaluate(content, *flags)
    assert all("--header" in command for command in commands(refused))
    assert counts(refused) == [(30, 0.8)] * 2


def test_a_header_of_numbers_may_be_a_row(evaluate):
    content, flags = "0,1\n1,1\n0,1\n0,0\n", ("--truth-field", "0", "--prediction-field", "1")
    assert sorted(counts(evaluate(content, *flags))) == [(3, 2 / 3), (4, 0.5)]
    assert evaluate("spam,pred\nspam,spam\n", "--truth-field", "spam").all["events"] == 1
    assert evaluate("true,pred\ntrue,true\nfalse,true\n").all["events"] == 2
