"""Shifts, segment alarms and examples: live, after restarts, in a join, in tallies and in files."""

import csv
import io
import json
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streameval import Evaluator
from streameval.config.config import Config
from streameval.errors import UsageError
from streameval.export import json_report
from streameval.runtime.replay.evaluation import evaluate_files
from tests.drift.incidents import REGIONS, SETTINGS, events
from tests.join.rig import JoinRig
from tests.reports import without_examples
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

STREAM = [
    *events(5000),
    *events(1500, 5000, broken="us"),
    *events(1500, 6500, abstentions=0.2),
    *events(800, 8000, y_pred="dog", p=0.5),
    *events(1, 8800),
]


def model_of(rig, examples=False):
    (model,) = rig.document(examples=examples)["models"].values()
    return model


def found(model):
    regions = {value: region["alarms"] for value, region in model["segments"]["region"].items()}
    return model["alarms"], model["shifts"], regions


@cache
def live():
    return model_of(Rig(**SETTINGS).send(*STREAM))


def evaluated(path, **settings):
    evaluation = evaluate_files(
        Config.of(**SETTINGS | settings), [str(path)], lambda _: None, False
    )
    return json_report.document(evaluation.snapshot)["models"]["default"]


def saved(directory, rows, form="jsonl"):
    path = directory / f"events.{form}"
    if form == "parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    elif form == "csv":
        writer = csv.DictWriter(text := io.StringIO(), rows[0])
        writer.writeheader()
        writer.writerows(rows)
        path.write_text(text.getvalue())
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_each_kind_of_shift_is_found_at_its_time():
    shifts = {(shift["signal"], shift["class"]): shift for shift in live()["shifts"]}
    assert shifts["abstention", None]["onset"] == pytest.approx(STREAM[6500]["ts"], abs=10)
    assert shifts["abstention", None]["observed"] == pytest.approx(0.2, abs=0.03)
    assert not shifts["abstention", None]["frozen"]
    for signal in (("score", None), ("prediction_share", "dog")):
        assert shifts[signal]["onset"] == pytest.approx(STREAM[8000]["ts"], abs=60)
        assert shifts[signal]["frozen"]
    assert shifts["prediction_share", "cat"]["observed"] < 0.1
    assert len(live()["shifts"]) == 5


def test_only_the_broken_segment_is_named_though_all_fail_later():
    (alarm,) = (regions := found(live())[2]).pop("us")
    assert regions == {name: [] for name in REGIONS if name != "us"}
    assert alarm["onset"] == pytest.approx(STREAM[5000]["ts"], abs=20)
    assert alarm["count"] / alarm["events"] == pytest.approx(alarm["observed"])
    assert alarm["message"].startswith('accuracy for region "us"')


@pytest.mark.slow
def test_the_gauges():
    scrape = Rig(**SETTINGS).send(*STREAM[:6000]).scrape()
    assert scrape.value("segment_drift_active", segment="region", segment_value="us") == 1
    assert scrape.total("segment_drift_active") == 1
    assert (scrape.total("shift_active"), scrape.value("shift_frozen")) == (0, 0)
    scrape = Rig(**SETTINGS).send(*STREAM).scrape()
    assert scrape.value("shift_active", signal="prediction_share", label="dog") == 1
    assert scrape.value("shift_frozen") == 1


@pytest.mark.slow
def test_restarts_change_nothing(tmp_path):
    for start in range(0, len(STREAM), 1130):
        with Rig(tmp_path, **SETTINGS) as rig:
            model = model_of(rig.send(*STREAM[start : start + 1130]))
    assert found(model) == found(live())


@pytest.mark.slow
def test_tallies_give_the_same_with_examples():
    rig = ReaderRig(**SETTINGS)
    for start in range(0, len(STREAM), 1000):
        rig.send(*tallied(STREAM[start : start + 1000], example_field=("region",), **SETTINGS))
    assert found(model_of(rig)) == found(live())
    example = model_of(rig, examples=True)["alarms"][0]["examples"][-1]
    assert example["fields"] == {"region": STREAM[int(example["id"][1:])]["region"]}


def test_a_join_has_the_shifts_before_any_label():
    rig = JoinRig(**SETTINGS).send(*({**event, "y_true": None} for event in STREAM))
    assert model_of(rig)["shifts"] == live()["shifts"]
    assert model_of(rig)["windows"]["all"]["events"] == 0


def test_a_join_has_the_ids_of_wrong_pairs():
    rig = JoinRig(**SETTINGS).send(*STREAM[:6500])
    rig.label(
        *(
            {"id": event["id"], "label": event["y_true"], "ts": event["ts"]}
            for event in STREAM[:6500]
        )
    )
    examples = model_of(rig, examples=True)["alarms"][0]["examples"]
    assert len(examples) == 5
    for example in examples:
        event = STREAM[int(example["id"][1:])]
        assert (example["true_class"], example["predicted_class"]) == (
            event["y_true"],
            event["y_pred"],
        )


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("through_tallies", [False, True])
def test_events_may_lack_their_truth(share, through_tallies):
    stream = [
        event if n % 10 < 10 * share else event | {"y_true": None} for n, event in enumerate(STREAM)
    ]
    if through_tallies:
        rig = ReaderRig(**SETTINGS).send(*tallied(stream, allow_unlabelled=True, **SETTINGS))
    else:
        rig = Rig(allow_unlabelled=True, **SETTINGS).send(*stream)
    total = model_of(rig)["windows"]["all"]
    assert total["events"] == sum(bool(event["y_true"]) for event in stream)
    assert total["predictions"]["events"] == len(stream)
    assert rig.scrape().value("predictions_total") == len(stream)
    assert rig.document()["rejected"] == {}
    assert model_of(rig)["shifts"] == live()["shifts"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_file_without_a_truth_column(tmp_path, form):
    rows = [{key: event[key] for key in ("y_pred", "p", "region", "ts")} for event in STREAM]
    shifts = evaluated(saved(tmp_path, rows, form), allow_unlabelled=True)["shifts"]
    assert [shift["onset"] for shift in shifts] == [shift["onset"] for shift in live()["shifts"]]


@pytest.mark.parametrize(("form", "first_row"), [("csv", 2), ("jsonl", 1), ("parquet", 1)])
def test_examples_from_a_file(tmp_path, form, first_row):
    model = evaluated(saved(tmp_path, STREAM, form), example_field=("note",))
    assert [alarm["onset"] for alarm in without_examples(model["alarms"])] == [
        alarm["onset"] for alarm in live()["alarms"]
    ]
    examples = model["segments"]["region"]["us"]["alarms"][0]["examples"]
    assert len(examples) == 5
    for example in examples:
        event = STREAM[example["row"] - first_row]
        assert (example["id"], event["region"]) == (event["id"], "us")
        assert event["y_true"] != event["y_pred"]
        assert example["fields"] == {"note": event["note"][:255] + "…"}


def test_examples_name_their_messages_and_nothing_else_and_are_saved(tmp_path):
    with Rig(tmp_path, **SETTINGS) as rig:
        alarms = model_of(rig.send(*STREAM), examples=True)["alarms"]
    miss = next(alarm for alarm in alarms if (alarm["signal"], alarm["class"]) == ("miss", "cat"))
    assert len(miss["examples"]) == 5
    for example in miss["examples"]:
        event = STREAM[example["offset"]]
        place = {"topic": "events", "partition": 0, "offset": example["offset"], "id": event["id"]}
        sides = {"true_class": "cat", "predicted_class": event["y_pred"]}
        assert example == {"time": event["ts"], **sides, **place}
    with Rig(tmp_path, **SETTINGS) as rig:
        assert model_of(rig, examples=True)["alarms"] == alarms


@pytest.mark.parametrize("setting", [{"example_field": ("note",)}, {"allow_unlabelled": True}])
def test_what_a_join_refuses(setting):
    with pytest.raises(UsageError, match=r"a join .* drop --"):
        JoinRig(**setting)


def test_in_python_labels_that_come_later_are_not_predictions_again():
    columns = {key: [event[key] for event in STREAM] for key in STREAM[0]}
    evaluator = Evaluator([], baseline_events=4000, segments="region")
    evaluator.add_predictions(columns["y_pred"], time=columns["ts"], confidence=columns["p"])
    regions = {"region": columns["region"]}
    evaluator.update_many(
        columns["y_true"], columns["y_pred"], time=columns["ts"], segments=regions
    )
    assert [shift.to_dict()["count"] for shift in evaluator.shifts] == [
        shift["count"] for shift in live()["shifts"]
    ]
    assert list(evaluator.segment_alarms("region")) == ["us"]


def test_a_new_baseline_keeps_the_history(tmp_path):
    with Rig(tmp_path, **SETTINGS) as rig:
        rig.send(*STREAM)
    with Rig(tmp_path, **SETTINGS, baseline_tag="new") as rig:
        model = model_of(rig)
    for kind in ("alarms", "shifts"):
        endings = [alarm["ending"] or "relearned" for alarm in live()[kind]]
        assert [alarm["ending"] for alarm in model[kind]] == endings


def test_a_value_that_comes_after_the_baseline_is_learned_and_watched():
    rig = Rig(**SETTINGS).send(*events(5000), *events(1000, 5000, region="new"))
    mixed = zip(events(500, 6000), events(500, 6000, region="new", y_pred="owl"), strict=True)
    regions = found(model_of(rig.send(*(event for pair in mixed for event in pair))))[2]
    assert [name for name, alarms in regions.items() if alarms] == ["new"]


@pytest.mark.slow
def test_a_retired_value_takes_its_alarm_along():
    rig = Rig(**SETTINGS, retire_after="2m").send(*STREAM[:6000])
    rig.send(*(event for event in events(3000, 6000) if event["region"] != "us"))
    assert rig.scrape().total("segment_drift_active") == 0
    assert "us" not in model_of(rig)["segments"]["region"]


@pytest.mark.slow
def test_the_census_log_without_its_truth(real_data):
    guesses = np.array(real_data("census_ma_employment")["y_pred"], int)

    def onsets(order):
        evaluator = Evaluator([], drift_step=100)
        evaluator.add_predictions(guesses[order], time=np.arange(1, len(order) + 1))
        return [shift.onset for shift in evaluator.shifts]

    assert min(abs(onset - 202_700) for onset in onsets(np.arange(len(guesses)))) < 1000
    for seed in range(5):
        assert onsets(np.random.default_rng(seed).permutation(len(guesses))) == []
