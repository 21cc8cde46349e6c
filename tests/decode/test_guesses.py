"""The optional fields that are found without a flag. All events are simulated."""

import json
import logging
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streameval.decode.diagnostics import ExpectedFields, InputDiagnostics
from streameval.decode.fields import Fields
from streameval.decode.messages.extractor import Extractor
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.message_decoder import MessageDecoder
from streameval.events.raw import LABELS, Field
from tests.fake_kafka import records
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.state import fixtures
from tests.tally.rig import ReaderRig, tallied

FORMS = pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
RELEASES = [
    {"y_true": "a", "y_pred": "a", "model_name": "spam", "model_version": "1"},
    {"y_true": "b", "y_pred": "b", "model_name": "spam", "model_version": "1"},
    {"y_true": "a", "y_pred": "a", "model_name": "spam", "model_version": "2"},
    {"y_true": "b", "y_pred": "a", "model_name": "spam", "model_version": "2"},
]
WEIGHED = [
    {"y_true": "a", "y_pred": "a", "sample_weight": 7},
    {"y_true": "b", "y_pred": "a", "sample_weight": 1},
]


@pytest.fixture
def run(evaluate, tmp_path):
    def run(events, *flags, form="jsonl", output="json"):
        table, path = pd.DataFrame(events), tmp_path / f"events.{form}"
        if form == "jsonl":
            path.write_text("\n".join(map(json.dumps, events)))
        else:
            getattr(table, f"to_{form}")(path, index=False)
        return evaluate(path, *flags, form=output)

    return run


def guessed(outcome):
    (fields,) = outcome.report["guessed"]["fields"].values()
    return fields


def accuracies(document):
    return {name: model["windows"]["all"]["accuracy"] for name, model in document["models"].items()}


def renamed(events, **names):
    return [{names.get(key, key): value for key, value in event.items()} for event in events]


def joined(events, *of_labels, **settings):
    """The labels are read first."""
    events = [{"id": number, **event} for number, event in enumerate(events)]
    rig = JoinRig(**settings)
    rig.label(*({key: event[key] for key in ("id", "y_true", *of_labels)} for event in events))
    assert rig.status().snapshot.caveats == []
    others = ("y_true", *of_labels)
    return rig.send(*({key: event[key] for key in event if key not in others} for event in events))


def scored(keys, classes, size=200, threshold=None):
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.ones(len(keys)), size).round(4)
    truths = [random.choice(len(keys), p=row / row.sum()) for row in scores]
    made = scores.argmax(axis=1) if threshold is None else (scores[:, 1] > threshold).astype(int)
    return [
        {"y_true": classes[truth], "y_pred": classes[prediction]}
        | dict(zip(keys, row, strict=True))
        for truth, prediction, row in zip(truths, made, scores.tolist(), strict=True)
    ]


@FORMS
@pytest.mark.parametrize(
    "keys",
    [("model_name", "model_version"), ("modelName", "modelVersion"), ("Model", "Model Version")],
)
def test_names_and_versions_in_a_file(run, form, keys):
    outcome = run(renamed(RELEASES, model_name=keys[0], model_version=keys[1]), form=form)
    assert accuracies(outcome.report) == {"spam@1": 1, "spam@2": 0.5}
    assert (guessed(outcome)["model"], guessed(outcome)["version"]) == keys


def test_names_and_versions_on_a_topic_in_a_join_and_through_tallies():
    for rig in (Rig().send(*RELEASES), joined(RELEASES), ReaderRig().send(*tallied(RELEASES))):
        assert accuracies(rig.document()) == {"spam@1": 1, "spam@2": 0.5}
        assert rig.status().snapshot.guessed["events"]["version"] == "model_version"


def test_a_guessed_version_is_as_good_as_a_named_one():
    tables = {"spam": {"window": ("15m",)}}
    named = Rig(model_field="model_name", version_field="model_version", models=tables)
    document = Rig(models=tables).send(*RELEASES).document()
    assert document == named.send(*RELEASES).document()
    assert "15m" in document["models"]["spam@2"]["windows"]


@FORMS
def test_weights_in_a_file(run, form):
    outcome = run(renamed(WEIGHED, sample_weight="sampleWeight"), form=form)
    assert (outcome.all["accuracy"], guessed(outcome)["weight"]) == (0.875, "sampleWeight")


def test_weights_on_a_topic_on_either_side_of_a_join_and_through_tallies():
    sides = joined(WEIGHED), joined(WEIGHED, "sample_weight")
    for rig in (Rig().send(*WEIGHED), *sides, ReaderRig().send(*tallied(WEIGHED))):
        assert rig.report().accuracy == 0.875


def test_an_empty_flag_turns_a_guess_off(run):
    assert accuracies(run(RELEASES, "--version-field", "").report) == {"spam": 0.75}
    assert list(run(RELEASES, "--model-field=").report["models"]) == ["default@1", "default@2"]
    outcome = run(WEIGHED, "--weight-field=")
    assert (outcome.all["accuracy"], list(guessed(outcome))) == (0.5, ["prediction", "truth"])
    assert run(scored(["p_a", "p_b"], "ab"), "--score-field=").all["log_loss"] is None
    table = dict.fromkeys(("model_field", "version_field"))  # so a file's "" is read
    assert list(Rig(topics={"events": table}).send(*RELEASES).document()["models"]) == ["events"]


def test_a_segment_is_not_also_a_version(run):
    assert accuracies(run(RELEASES, "--segment", "model_version").report) == {"spam": 0.75}


def test_the_flags_for_unused_fields_are_named(run, caplog):
    events = [{"y_true": 1, "y_pred": 1, "weight": 2, "score": 0.9, "amount": 5, "age": 3}]
    flags = "--weight-field 'weight' --score-field 'score' --value-field 'amount'"
    assert guessed(run(events))["unused"] == flags
    assert flags in run(events, output="table").stdout
    with caplog.at_level(logging.INFO):
        Rig().send(*events).status()
    assert flags in caplog.text
    outcome = run(events, "--weight-field", "amount", "--score-field=")
    assert "unused" not in guessed(outcome)


@FORMS
@pytest.mark.parametrize(
    ("template", "classes"),
    [
        ("prob_{}", ["cat", "dog", "eel"]),
        ("proba_{}", [0, 1, 2]),
        ("probability_{}", ["cat", "dog"]),
        ("p_{}", [False, True]),
        (".pred_{}", ["cat", "dog"]),
        ("p{}", [0, 1]),
    ],
)
def test_a_column_for_each_class(run, form, template, classes):
    keys = list(map(template.format, classes))
    events = scored(keys, classes)
    outcome, table = run(events, form=form), pd.DataFrame(events)
    assert guessed(outcome)["score"] == template.format("{class}")
    expected = metrics.log_loss(table.y_true, table[keys].div(table[keys].sum(axis=1), axis=0))
    assert outcome.all["log_loss"] == pytest.approx(expected, abs=1e-3)
    assert outcome.all == run(events, "--score-field", template.format("{class}"), form=form).all


def test_probabilities_however_the_messages_come():
    events = scored(["p0", "p1"], [0, 1], threshold=0.4)
    expected = Rig(score_field="p{class}").send(*events).report().log_loss
    singly = Rig()
    for event in events[:120]:
        singly.send(event)
    singly.send(*events[120:])
    for rig in (singly, joined(events), ReaderRig().send(*tallied(events))):
        assert rig.report().log_loss == pytest.approx(expected)


def changed(change):
    return [event | change(event) for event in scored(["p_0", "p_1"], [0, 1])]


@pytest.mark.parametrize(
    "events",
    [
        [{"y_true": 1, "y_pred": 1, "p_value": 1.0}] * 30,
        scored(["p_heads", "p_tails"], [0, 1]),
        changed(lambda event: {"p_0": event["p_1"] ** 2}),
        changed(lambda event: {"p_0": event["p_1"], "p_1": event["p_0"]}),
        changed(lambda event: {"p_0": event["p_0"] * 9 - 4, "p_1": event["p_1"] * 9 - 4}),
        changed(lambda _: {"p_0": "high", "p_1": [1]}),
        changed(lambda event: {"y_pred": None} if event["p_0"] > 0.7 else {}),
    ],
    ids=["alone", "no classes", "no sum", "reversed", "logits", "no numbers", "abstentions"],
)
def test_what_is_not_surely_a_probability_changes_nothing(run, events):
    outcome = run(events)
    assert "score" not in guessed(outcome)
    assert outcome.report["models"] == run(events, "--score-field=").report["models"]


def test_guessed_probabilities_never_answer_for_a_model_that_abstains():
    events = scored(["p_a", "p_b"], "ab")
    events += [{"y_true": "a", "y_pred": None, "p_a": 1, "p_b": 0}] * 50
    rig = Rig().send(*events[:200]).send(*events[200:])
    assert rig.report().accuracy == Rig(score_field="").send(*events).report().accuracy


def test_a_class_that_only_the_probabilities_have_changes_no_average(run):
    events = [event | {"p_c": 0} for event in scored(["p_a", "p_b"], "ab")]
    with_scores, without = run(events).all, run(events, "--score-field=").all
    assert with_scores["log_loss"] > 0
    assert with_scores["macro"]["f1"] == without["macro"]["f1"]


@pytest.mark.parametrize("has_varying_keys", [False, True])
@pytest.mark.parametrize(
    ("more", "model", "accuracy"),
    [
        *(({key: 2}, "m@2", 0) for key in ("model_version", "modelVersion", "Model-Version")),
        *(({key: 141}, "m", 0.5) for key in ("sample_weight", "sampleWeight", "SAMPLE_WEIGHTS")),
    ],
)
def test_wide_messages_are_decoded_in_batches_and_lose_no_field(
    monkeypatch, has_varying_keys, more, model, accuracy
):
    def event(number, prediction="a"):
        features = {f"x{number * has_varying_keys}_{place}": 1 for place in range(20)}
        return {"y_true": "a", "y_pred": prediction, "model": "m", "timestamp": 1e9, **features}

    rig, slow, read = Rig().send(*map(event, range(100))), [], MessageDecoder.decode
    monkeypatch.setattr(MessageDecoder, "decode", lambda *args: slow.append(1) or read(*args))
    rig.send(*map(event, range(100, 140)))
    assert slow == []
    # The two commonest spellings are seen anywhere, and any other at the end of a batch.
    batch = [event(0, "b") | more, event(0)][:: -1 if next(iter(more))[0].isupper() else 1]
    assert rig.send(*batch).report(model).accuracy == accuracy
    assert {"version", "weight"} & rig.status().snapshot.guessed["events"].keys()


def test_features_that_are_named_like_probabilities_are_skipped_once_that_is_known():
    event = {"y_true": "a", "y_pred": "a", "model": "m", "timestamp": 1e9, "p_a": 7, "p_b": 9}
    fields = Fields(guessed=(*LABELS, Field.TIME, Field.MODEL, Field.SCORE))
    extractor = Extractor(fields, Framing())
    diagnostics = InputDiagnostics(fields, ExpectedFields({}, {}, set()), forgets=True)
    for is_known in (False, True):
        diagnostics.note(extractor.extract(records("events", [event] * 100)))
        assert diagnostics.has_ruled_out_scores == is_known
    extractor.stop_guessing_scores()
    for _ in range(2):  # The first batch shows the layout again.
        raw = extractor.extract(records("events", [event] * 100))
    assert set(raw.columns) == {*LABELS, Field.TIME, Field.MODEL}


@pytest.mark.parametrize("version", [4, 8])
def test_a_saved_state_keeps_its_models_names(tmp_path, version):
    directory = shutil.copytree(fixtures.HERE / f"v{version}", tmp_path / "state")
    event = {"id": "new", "y_pred": "cat", "model_name": "spam", "model_version": 2}
    for _ in ("migrated", "saved anew"):
        with fixtures.opened(directory, version) as rig:
            before = set(rig.engine.models)
            rig.send(event)
            rig.service.reloads.append(lambda: rig.config)
            assert set(rig.send(event | {"id": "newer"}).engine.models) == before
            assert "--version-field" in rig.status().snapshot.guessed["events"]["unused"]
    named = {"version_field": "model_version", "topic": ("events", "added")}
    with JoinRig(directory, **fixtures.SETTINGS[version] | named) as rig:
        rig.send(event | {"id": "a"}).send(event | {"id": "b"}, topic="added")
        assert rig.engine.models.keys() - before == {"events@2", "spam@2"}


def test_a_topic_that_takes_anothers_place_keeps_its_names():
    progress = Rig().progress
    progress.topics, progress.keep_names = ["events", "other"], ["events"]
    progress.pass_on_keep_names(["events", "other", "added"])
    assert progress.keep_names == ["events"]
    progress.pass_on_keep_names(["mirror.events", "other"])
    assert progress.keep_names == ["events", "mirror.events"]


@pytest.mark.parametrize(
    ("settings", "withholds"),
    [
        *(({f"{name}_field": "typo"}, "all") for name in ("weight", "value", "model", "version")),
        ({"time_field": "typo"}, "all"),
        ({"where": ("typo!=test",)}, "all"),
        ({"where": ("error=",)}, None),
        *(({f"{name}_field": "typo"}, None) for name in ("score", "confidence", "challenger")),
        ({"segment": ("typo",)}, None),
    ],
    ids=str,
)
def test_a_named_field_that_no_event_has(run, settings, withholds):
    events = [{"y_true": "a", "y_pred": "a", "error": None}] * 100
    for rig in (Rig(**settings).send(*events), joined(events, **settings)):
        found = {(warning.code, warning.withholds) for warning in rig.status().snapshot.caveats}
        assert found == {("field_never_found", withholds)}
    ((name, value),) = settings.items()
    outcome = run(events, f"--{name.replace('_', '-')}={''.join(value)}")
    assert outcome.code == (2 if withholds else 0)


@pytest.mark.parametrize("side", [(), ("w",)])
def test_either_side_of_a_join_may_have_the_named_weight(side):
    rig = joined(renamed(WEIGHED * 60, sample_weight="w"), *side, weight_field="w")
    assert (rig.status().snapshot.caveats, rig.report().accuracy) == ([], 0.875)


def test_advice_tells_the_keys_the_nearest_name_and_the_flag():
    event = {"y_pred": "a", "review": {"label": "a"}}
    (reject,) = Rig().send(event).examples
    keys = "its keys are 'y_pred', 'review.label'"
    assert reject.detail.endswith(f"{keys}; name the right one with {Field.TRUTH.flag}")
    (reject,) = Rig(truth_field="label").send(event).examples
    assert reject.detail.endswith("check --truth-field 'label', whose nearest is 'review.label'")


def test_guessed_scores_that_misfit_one_model_are_left_out_and_refuse_nothing(run):
    events = [event | {"model": "a"} for event in scored(["p0", "p1"], [0, 1], 1000)]
    events += [
        event | {"model": "b", "p0": event["p1"], "p1": event["p0"]} for event in events[:150]
    ]
    windows = {
        name: model["windows"]["all"] for name, model in run(events).report["models"].items()
    }
    assert windows["a"]["roc_auc"] > 0.5
    assert (windows["b"]["roc_auc"], windows["b"]["accuracy"] > 0.5) == (None, True)
    assert Rig().send(*events).status().snapshot.refusals == []
