"""The same events by each way in. Each gives the window `all` as JSON, or else a `Refusal`."""

import json
from typing import NamedTuple

from streameval import Evaluator
from streameval.config.option import WITHOUT_FLAG
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.services.program import call
from tests.tally.rig import ReaderRig, tallied


class Refusal(NamedTuple):
    text: str


def flags(settings):
    for name, values in settings.items():
        for value in values if isinstance(values, tuple) else [values]:
            flag = f"--{name.replace('_', '-')}"
            if name in WITHOUT_FLAG:
                yield f"--config={name}={value}"
            else:
                yield flag if value is True else f"{flag}={value}"


def in_a_file(events, **settings):
    lines = "".join(json.dumps(event) + "\n" for event in events)
    done = call("evaluate", "-", "--format=json", *flags(settings), input=lines)
    if done.returncode == 2:
        assert done.stdout == ""
        return Refusal(done.stderr)
    (model,) = json.loads(done.stdout)["models"].values()
    return model["windows"]["all"]


def in_python(events, size=None, **settings):
    for side in ("truth", "prediction"):
        texts = settings.pop(f"{side}_alias", ())
        settings[f"{side}_aliases"] = dict(text.split("=") for text in texts)
    evaluator = Evaluator(**settings)
    for part in cut(events, size):
        evaluator.update_many(*([side.get(key) for side in part] for key in ("y_true", "y_pred")))
    try:
        return evaluator.report().to_dict()
    except ValueError as error:
        return Refusal(str(error))


def on_a_topic(events, size=None, **settings):
    rig = Rig(**settings)
    for part in cut(events, size):
        rig.send(*part)
    return shown(rig)


def in_a_join(events, **settings):
    rig, numbered = JoinRig(**settings), list(enumerate(events))
    rig.send(*({"id": n, "y_pred": side.get("y_pred")} for n, side in numbered))
    return shown(rig.label(*({"id": n, "y_true": side["y_true"]} for n, side in numbered)))


def through_tallies(events, size=None, **settings):
    tallies = [tally for part in cut(events, size) for tally in tallied(part, **settings)]
    return shown(ReaderRig(**settings).send(*tallies))


def in_small_batches(events, **settings):
    return on_a_topic(events, 1 + len(events) // 30, **settings)


def cut(events, size):
    size = size or len(events)
    return [events[start : start + size] for start in range(0, len(events), size)]


def shown(rig):
    """What the service shows. Where it refuses, it must show no number at all."""
    scrape, snapshot = rig.scrape(), rig.service.status.snapshot
    window = snapshot.models["events"].windows["all"].report().to_dict()
    if not snapshot.refusals:
        assert scrape.value("accuracy", window="all") == window["accuracy"]
        return window
    assert (window["accuracy"], window["macro"]["f1"], window["per_class"]) == (None, None, {})
    assert scrape.find("numbers_withheld")
    assert not scrape.find("accuracy") + scrape.find("f1") + scrape.find("baseline_accuracy")
    assert scrape.value("window_events", window="all") == window["events"] > 0
    return Refusal("\n".join(map(str, snapshot.refusals)))


WAYS = (in_a_file, in_python, on_a_topic, in_small_batches, in_a_join, through_tallies)
