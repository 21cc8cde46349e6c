"""Gives the rows of `streameval sample` whole, in a form that `evaluate` reads with no flags."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streameval.config.config import Config
from streameval.config.inputs import FILES
from streameval.decode.fields import GUESSES, Fields, flattened, follow, loose, unpacked
from streameval.events.labels import MISSING
from streameval.events.places import NOWHERE, WholeRow
from streameval.events.raw import ABSENT, Field
from streameval.metrics.sampling import Candidates, Drawn
from streameval.runtime.replay.evaluation import Evaluation

#: A misread score makes a sample less useful but never biased, so this guesses more than others do.
_SCORE_KEY = re.compile(
    "(y|model|pred|predict|predicted|prediction|max)?"
    "(conf|confidence(score)?|scores?|probs?|probas?|probability|probabilities)"
)
#: A score's key is looked for in so many events.
_EVENTS_SEARCHED = 100
_NO_FLAGS = Fields(guessed=(Field.PREDICTION, Field.MODEL, Field.VERSION))
_BLANK = (ABSENT, None, "")


def for_sampling(config: Config, more: Mapping[str, str] | None = None) -> Config:
    """Adapt the settings to take events without a truth, and a row with two predictions once."""
    changes: dict[str, dict[str, Any]] = {
        name: {
            "allow_unlabelled": source.join is None and not config.reading.labels,
            "challenger_field": None,
            **(more or {}),
        }
        for name, source in config.inputs.items()
        if source.has_predictions
    }
    if FILES in changes:
        return replace(config, reading=replace(config.reading, **changes[FILES]))
    tables = {name: {**config.topics.get(name, {}), **changes[name]} for name in changes}
    return replace(config, topics={**config.topics, **tables})


def unread_score(evaluation: Evaluation) -> dict[str, str]:
    """If no score was read, find a key that seems to hold one, and give the setting to read it."""
    assert evaluation.events
    places = np.zeros((2, 0), np.int64)
    for logged in evaluation.events.unlabelled():
        extras = logged.events.extras
        has_scores = extras.by_name().keys() & {"score", "vector", "confidence"}
        if has_scores or logged.classes.spec.multi_label:
            return {}
        places = np.hstack([places, logged.places])
        places = places[:, places[0].argsort()[:_EVENTS_SEARCHED]]
    found = {}
    for _, row in evaluation.replay.whole_rows(places):
        for path in (*((key,) for key in row.fields), *dict(flattened(row.fields))):
            value = unpacked(follow(row.fields, path))
            if _SCORE_KEY.fullmatch(loose(path[-1])) and value not in _BLANK:
                is_single = not isinstance(value, list | dict) and "[" not in str(value)
                found[".".join(path)] = "confidence_field" if is_single else "score_field"
    # A key that is merely called a score is the likeliest to be something else.
    ranked = sorted(found, key=lambda key: ("." in key, "score" in key.lower()))
    return {found[key]: key for key in ranked[:1]}


def candidates(evaluation: Evaluation) -> Iterator[Candidates]:
    assert evaluation.events
    for model, events, places, classes in evaluation.events.unlabelled():
        yield Candidates.of(model, events, places[0], classes)


def rows_to_label(evaluation: Evaluation, sample: Sequence[Drawn]) -> list[WholeRow]:
    """Read the drawn events whole, in the sample's order."""
    places = np.array([[drawn.place for drawn in sample], [NOWHERE] * len(sample)])
    rows = dict(evaluation.replay.whole_rows(places))
    names_models = len({name.partition("@")[0] for name in evaluation.snapshot.models}) > 1
    return [_to_label(rows[index], drawn, names_models) for index, drawn in enumerate(sample)]


def _to_label(row: WholeRow, drawn: Drawn, names_model: bool) -> WholeRow:
    """Add the empty truth and the weight, and whatever only a flag or the topic has told."""
    fields, guesses = dict(row.fields), _NO_FLAGS.plan(row.fields)
    model, prediction, _ = drawn.stratum
    defaults = {Field.PREDICTION: "" if prediction == MISSING else prediction}
    defaults |= {Field.MODEL: model.partition("@")[0]} if names_model else {}
    added: dict[str, Any] = {}
    for name in _NO_FLAGS.guessed:
        path = row.paths.get(name)
        value = follow(row.fields, path) if path else ABSENT
        if value in _BLANK and defaults.get(name):
            added[GUESSES[name][0]] = defaults[name]
        elif value is not ABSENT and guesses[name][:1] != (path,):
            added[GUESSES[name][0]] = value
    added |= {"y_true": None, "sample_weight": drawn.weight}
    if len(truth := row.paths.get(Field.TRUTH, ())) == 1:  # Nobody is to fill in the wrong column.
        fields.pop(truth[0], None)
    for key in added:
        if (value := fields.pop(key, None)) not in _BLANK:
            fields[f"original_{key}"] = value
    return row._replace(fields=fields | added)
