"""What was guessed of labels and of models' names."""

from collections.abc import Iterator

from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.errors import quote
from streameval.measures.families.confusion import stand_ins
from streameval.windows.span import ALL

_LISTED, _SHOWN = 100, 5


def guessed_labels(snapshot: Snapshot) -> dict[str, dict[str, str | None]]:
    """By model and label, the class that it was taken for. None stands for no class at all."""
    found = {name: _of_model(model) for name, model in snapshot.models.items()}
    return {name: dict(list(labels.items())[:_LISTED]) for name, labels in found.items() if labels}


def label_lines(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.respelled_models:
        yield f"guessed that the model {_in_words(dict(snapshot.respelled_models))}"
    for model, labels in guessed_labels(snapshot).items():
        yield f"model {quote(model)}: guessed that {_in_words(labels)}"


def _of_model(model: ModelSnapshot) -> dict[str, str | None]:
    return {**dict.fromkeys(stand_ins(model.windows[ALL].view)), **model.diagnosis.respelled}


def _in_words(guesses: dict[str, str | None]) -> str:
    shown = [
        f"{quote(spelling)} is {'no class' if name is None else quote(name)}"
        for spelling, name in list(guesses.items())[:_SHOWN]
    ]
    return ", ".join(shown) + " and more" * (len(guesses) > _SHOWN) + "; see --exact-labels"
