"""Words for what was assumed about the input for lack of a setting, such as the positive class."""

from collections.abc import Iterator, Mapping
from itertools import islice

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import Snapshot
from streameval.errors import quote
from streameval.metrics.families.confusion import placeholder_labels
from streameval.metrics.families.margins import has_margins
from streameval.metrics.families.ranking import has_single_scores

#: The most labels of one model that the JSON report lists, and that a sentence names.
_LISTED, _SHOWN = 100, 5


def in_words(guessed: Mapping[str, str]) -> str:
    """Describe the guesses about one source. Most map a role to the field that was taken for it.

    >>> in_words({"time": "ts", "truth": "label", "time_unit": "seconds"})
    "guessed that the truth is 'label', the time is 'ts', times are seconds since 1970"
    """
    names = ("truth", "prediction", "time", "model", "version", "id", "weight", "score")
    parts = [f"the {name} is {quote(guessed[name])}" for name in names if name in guessed]
    if "labels" in guessed:
        parts.append("each one-hot list is one label, and no batch (see the key exact-labels)")
    if "time_unit" in guessed:
        parts.append(f"times are {guessed['time_unit']} since 1970")
    sentences = [f"guessed that {', '.join(parts)}"] if parts else []
    if "unused" in guessed:
        sentences.append(f"more fields would be used with {guessed['unused']}")
    return "; ".join(sentences)


def guessed_positives(snapshot: Snapshot) -> dict[str, str]:
    """Give the positive class of each model with single scores, if no setting has named it."""
    return {
        name: model.diagnosis.spec.labels.positive_key
        for name, model in snapshot.models.items()
        if model.diagnosis.spec.labels.positive is None
        and (layout := model.windows[ALL].view.layout).trusts_scores
        and has_single_scores(layout.total)
    }


def guessed_margins(snapshot: Snapshot) -> list[str]:
    """List the models whose scores are taken for margins (such as logits), not probabilities."""
    return [name for name, m in snapshot.models.items() if has_margins(m.windows[ALL].view)]


def guessed_labels(snapshot: Snapshot) -> dict[str, dict[str, str | None]]:
    """Give by model the class that each label was taken for. None stands for no class at all."""
    guesses = {}
    for name, model in snapshot.models.items():
        no_class = dict.fromkeys(placeholder_labels(model.windows[ALL].view))
        if labels := {**no_class, **model.diagnosis.respelled}:
            guesses[name] = dict(islice(labels.items(), _LISTED))
    return guesses


def guess_lines(snapshot: Snapshot) -> Iterator[str]:
    for source, guessed in snapshot.guessed.items():
        yield f"{source}: {in_words(guessed)}"
    yield from model_lines(snapshot)


def model_lines(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.respelled_models:
        yield f"guessed that the model {_spellings_in_words(dict(snapshot.respelled_models))}"
    for model, labels in guessed_labels(snapshot).items():
        yield f"model {quote(model)}: guessed that {_spellings_in_words(labels)}"
    for model, positive in guessed_positives(snapshot).items():
        guess = f"guessed that the positive class is {quote(positive)}"
        yield f"model {quote(model)}: {guess}; see --positive"
    for model in guessed_margins(snapshot):
        guess = "guessed that the scores are margins, since some lie outside 0 to 1"
        yield f"model {quote(model)}: {guess}; if they are logits, add --config logits=true"


def _spellings_in_words(guesses: dict[str, str | None]) -> str:
    shown = [
        f"{quote(spelling)} is {'no class' if name is None else quote(name)}"
        for spelling, name in list(guesses.items())[:_SHOWN]
    ]
    more = " and more" if len(guesses) > _SHOWN else ""
    return f"{', '.join(shown)}{more}; to turn that off, add --config exact-labels=true"
