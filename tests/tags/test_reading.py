"""The ways in which a set of tags is written."""

import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.events.tags.parsing import MAX_TAGS, tags_in, text_of
from tests.decode.test_decoder import cells, twice
from tests.decode.test_payloads import change, connect
from tests.decode.test_protobuf import MANY, often, proto
from tests.fake_kafka import Message
from tests.join.rig import JoinRig, label, prediction
from tests.rig import Rig
from tests.services.protos import message_classes
from tests.services.registry import record
from tests.tags.streams import assert_right, counts, sides, tagged

PAIR = {"y_true": ["a", "b"], "y_pred": ["c", "a"]}


def pair_counts(times):
    return {"a": (times, 0, 0), "b": (0, 0, times), "c": (0, times, 0)}


@pytest.mark.parametrize(
    "written",
    [
        *(["a", "b"], ["b", " a", "b"], {"a": True, "b": 1, "c": False}),
        *("a,b", "a | b", "a;b;", '["a", "b"]', "['a', 'b']", "['a' 'b']", "{a,b}", '{"a",b}'),
        *("[a, b]", "{'b', 'a'}", "('a', 'b')", "[np.str_('a'), np.str_('b')]"),
    ],
    ids=str,
)
def test_spellings_of_a_set(written):
    rig = twice(PAIR | {"y_true": written}, multi_label=True)
    assert (counts(rig.report()), rig.snapshot().caveats) == (pair_counts(2), [])


@pytest.mark.parametrize("written", [[], "", " ", "[]", "{}", "set()", {}, {"a": 0}], ids=repr)
def test_spellings_of_the_empty_set(written):
    report = twice({"y_true": written, "y_pred": []}, multi_label=True).report()
    assert (report.events, report.accuracy, report.classes) == (2, 1, [])


def test_tags_are_spelled_as_labels_are():
    event = {"y_true": [1, "Cat", "kitten"], "y_pred": "1.0, CAT"}
    rig = twice(event, multi_label=True, ignore_case=True, aliases={"kitten": "cat"})
    assert counts(rig.report()) == {"1": (2, 0, 0), "cat": (2, 0, 0)}


def test_a_delimiter_of_ones_own():
    event = {"y_true": "arts, crafts/toys", "y_pred": ["arts, crafts", "toys"]}
    assert twice(event, multi_label=True, tag_delimiter="/").report().accuracy == 1


@given(st.sets(st.text("ab,|[]{}()'\" 1\\", min_size=1).filter(lambda tag: tag == tag.strip())))
def test_the_text_of_a_set_is_read_back(tags):
    assert set(tags_in(text_of(tags))) == tags


@pytest.mark.parametrize(
    ("written", "reason", "words"),
    [
        (None, "missing_field", "is null"),
        (["a", None], "invalid_label", "has a tag that is null"),
        (["a", ["b"]], "invalid_label", "has a tag that is a list"),
        ([0.2, 0.9], "invalid_label", "looks like a score"),
        ({"a": 0.9}, "invalid_label", "name it with --score-field"),
        ({"tags": ["a"], "more": ["b"]}, "invalid_label", "is an object"),
        ([0, 1, 0], "invalid_label", "list as many tags in --classes"),
        (list(range(MAX_TAGS + 1)), "too_large", "over the limit of 256"),
        ("[" * 100_000 + "]" * 100_000, "invalid_label", "over 256 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_set_costs_only_its_event(written, reason, words):
    rig = twice(PAIR, PAIR | {"y_true": written}, multi_label=True)
    assert (counts(rig.report()), rig.rejected) == (pair_counts(2), {reason: 2})
    assert words in rig.examples[0].detail


def test_a_zero_or_one_for_each_declared_tag():
    events = {"y_true": [1, 1, 0], "y_pred": "[1 0 1]"}, PAIR | {"y_pred": [True, False, True]}
    assert counts(twice(*events, multi_label=True, classes=tuple("abc")).report()) == pair_counts(4)


def test_tags_may_be_called_zero_and_one():
    report = twice({"y_true": [0, 1], "y_pred": [1]}, multi_label=True).report()
    assert counts(report) == {"0": (0, 0, 2), "1": (2, 0, 0)}


def test_lists_of_lists_are_a_batch():
    event = {name: [tags, []] for name, tags in PAIR.items()}
    report = twice(event, [PAIR], multi_label=True).report()
    assert (report.events, counts(report)) == (6, pair_counts(4))


@pytest.mark.parametrize(
    "scores",
    [
        {"a": 0.5, "b": 0.69, "c": 0.2},
        [0.5, 0.69, 0.2],
        [{"label": t, "score": 0.6} for t in "abc"],
    ],
    ids=["map", "list", "records"],
)
def test_scores_stand_for_the_tags_that_reach_their_thresholds(scores):
    settings = {"classes": tuple("abc"), "threshold": {"b": 0.7, "c": 0.2}, "score_field": "p"}
    events = {"y_true": ["a", "b"], "p": scores}, PAIR | {"p": {"b": 1}}
    report = twice(*events, multi_label=True, **settings).report()
    assert counts(report) == pair_counts(4)


@pytest.mark.parametrize(
    ("scores", "threshold", "words"),
    [
        ({"a": 1}, None, "only with a --threshold"),
        (0.7, 0.5, "one number"),
        ({"a": 7}, 0.5, "add --config logits=true"),
        ({"a": "high"}, 0.5, "not a number"),
    ],
)
def test_scores_that_stand_for_no_set(scores, threshold, words):
    rig = Rig(multi_label=True, score_field="p", threshold=threshold)
    assert rig.send({"y_true": [], "p": scores}).rejected == {"invalid_score": 1}
    assert words in rig.examples[0].detail


@pytest.mark.parametrize(
    ("scores", "logits"), [({"a": 0.9, "b": 0.8}, True), ({"a": 0.699999988079071, "b": 0}, False)]
)
def test_a_threshold_is_a_probability_for_logits_and_in_32_bits(scores, logits):
    rig = Rig(multi_label=True, score_field="p", threshold=0.7, logits=logits)
    assert rig.send({"y_true": ["a"], "p": scores}).report().accuracy == 1


def test_no_score_at_all_is_the_empty_set():
    rig = twice({"y_true": [], "p": {}}, multi_label=True, score_field="p", threshold=0.5)
    assert (rig.report().events, rig.report().accuracy) == (2, 1)


@pytest.mark.parametrize("wrap", [connect, lambda row: change("c", None, row)])
def test_in_envelopes(wrap):
    assert counts(twice(wrap(PAIR), multi_label=True).report()) == pair_counts(2)


def test_avro_and_protobuf(registry):
    tags = {"type": "array", "items": "string"}
    write = registry.writer(record(y_true=tags, y_pred=tags))
    text = proto("repeated string y_true = 1; repeated string y_pred = 2;")
    kind, prefix = message_classes({"e.proto": text})["Event"], registry.register_proto(text)
    events = [PAIR, {"y_true": [], "y_pred": []}]
    messages = [
        *map(write, events),
        *(prefix + b"\0" + kind(**e).SerializeToString() for e in events),
    ]
    report = often(Rig(multi_label=True, schema_registry=registry.url), *messages).report()
    assert (report.events, counts(report)) == (4 * MANY, pair_counts(2 * MANY))


MIXED = {"models": {"tags": {"multi_label": True, "threshold": 0.5}}, "score_field": "p"}


@pytest.mark.parametrize("in_header", [False, True])
def test_both_kinds_of_model_on_one_topic(in_header):
    events = [
        PAIR | {"model": "tags"},
        PAIR | {"model": "batch"},
        {"model": "tags", "y_true": "a,b", "p": {"a": 1, "c": 0.6}},
        {"model": "batch", "y_true": "a,x", "p": {"a": 1, "c": 0.6}},
        {"model": "batch", "y_true": ["a"], "y_pred": []},
    ]
    if in_header:
        events = [Message(event, headers=(("m", event.pop("model").encode()),)) for event in events]
    rig = twice(*events, model_field="@header.m" if in_header else None, **MIXED)
    assert counts(rig.report("tags")) == pair_counts(4)
    assert cells(rig, "batch") == {("a", "c"): 2, ("b", "a"): 2, ("a,x", "a"): 2}
    assert rig.rejected == {"malformed": 2}


def test_both_kinds_of_model_in_one_join():
    rig = JoinRig(**MIXED)
    rig.send(*(prediction(key, ["a", "c"], model="tags") for key in (1, 2)))
    rig.send(prediction([3, 4], ["x", "y"], model="batch"), prediction(5, "x,y", model="batch"))
    rig.label(label(1, ["a", "b"]), label(2, "a|b"), label([3, 4], ["x", "x"]), label(5, "x,y"))
    assert counts(rig.report("tags")) == pair_counts(2)
    assert cells(rig, "batch") == {("x", "x"): 1, ("x", "y"): 1, ("x,y", "x,y"): 1}


def saved(frame, how):
    file = io.BytesIO()
    if how in ("csv", "tsv", "xlsx"):
        frame = frame.map("|".join)
    {
        "csv": lambda: frame.to_csv(file, index=False),
        "tsv": lambda: frame.to_csv(file, index=False, sep="\t"),
        "repr.csv": lambda: frame.to_csv(file),
        "json.csv": lambda: frame.map(json.dumps).to_csv(file, index=False),
        "xlsx": lambda: frame.to_excel(file),
        "jsonl": lambda: frame.to_json(file, orient="records", lines=True),
        "json": lambda: frame.to_json(file),
        "parquet": lambda: frame.to_parquet(file),
    }[how]()
    return file.getvalue()


@pytest.mark.parametrize(
    "how", ["csv", "tsv", "repr.csv", "json.csv", "xlsx", "jsonl", "json", "parquet"]
)
def test_files_as_pandas_saves_them(evaluate, how):
    nothing = {"y_true": [], "y_pred": []}
    events = [nothing, *tagged(200), nothing]
    outcome = evaluate(saved(pd.DataFrame(events), how), "--multi-label", name=f"tags.{how}")
    report = Rig(multi_label=True).send(*events).report()
    assert_right(report, events)
    assert outcome.all == report.to_dict() | {"coverage": 1}
    assert outcome.report["warnings"] == []


def test_a_blank_row_is_no_event_where_there_are_other_columns(evaluate):
    outcome = evaluate("id;y_true;y_pred\n1;1,2;1\n;;\n\n2;;\n", "--multi-label")
    assert (outcome.all["events"], outcome.all["classes"]) == (2, ["1", "2"])


def test_sorting_a_file_keeps_its_sets(evaluate):
    events = [event | {"ts": 1_700_000_000 - 100 * n} for n, event in enumerate(tagged(50))]
    outcome = evaluate("\n".join(map(json.dumps, events)), "--multi-label", name="tags.jsonl")
    assert "were sorted" in outcome.stderr
    exact = [set(truth) == set(found) for truth, found in zip(*sides(events), strict=True)]
    assert outcome.all["accuracy"] == sum(exact) / 50


FILE = "y_true,p_a,p_b\na|b,0.9,0.4\n,0.3,0.1\n"


def test_thresholds_by_flag_and_in_the_config_file(evaluate, save):
    flags = "--multi-label", "--score-field", "p_{class}"
    config = save("threshold = 0.95\n[models.default]\nthreshold = { b = 0.4 }", "tags.toml")
    assert evaluate(FILE, *flags, "--threshold", "0.5").all["accuracy"] == 0.5
    assert evaluate(FILE, *flags, "--threshold", "b=.4").all["accuracy"] == 1
    assert evaluate(FILE, *flags, "--threshold", "b=0.4,*=0.2").all["per_class"]["a"]["fp"] == 1
    assert evaluate(FILE, *flags, "--config", config).all["per_class"]["a"]["fn"] == 1


def test_the_table_the_csv_and_gates(evaluate):
    file = "y_true,y_pred\na|b,a\nb,b\n"
    table = " ".join(evaluate(file, "--multi-label", form="table").stdout.split())
    assert "2 events, 2 tags" in table
    assert "Hamming loss 0.2500" in table
    assert "samples average 1.0000 0.7500 0.8333" in table
    assert "MCC" not in table
    assert "samples_f1" in evaluate(file, "--multi-label", form="csv").stdout
    gates = "--fail-over", "hamming_loss=0.2", "--fail-under", "samples_f1=0.8,recall:b=0.5,mcc=0"
    failed = evaluate(file, "--multi-label", *gates).stderr.splitlines()
    assert [line.split(": ")[2] for line in failed] == [
        "mcc is undefined for these events",
        "hamming_loss is 0.25, over 0.2",
    ]


def test_delimited_sets_without_the_flag_are_refused(evaluate):
    refused = evaluate("y_true,y_pred\na|b,a\nb|c,c\nb,b\n")
    assert (refused.code, "add --multi-label" in refused.stderr) == (2, True)
    assert (
        evaluate('y_true,y_pred\n"Paris, TX",Paris\n"Rome, NY",Rome\nParis,Paris\n').report[
            "warnings"
        ]
        == []
    )
