import json
from functools import partial

from tests.export.rules.case import TARGETS, Case, alert, series
from tests.export.rules.drift_cases import ODD

accuracy = partial(Case, "StreamevalAccuracyBelowTarget", "critical")
recall = partial(Case, "StreamevalRecallBelowTarget", "critical")


def measured(bound, model="pets", label=None, window="5m", rate="recall", **more):
    """The estimate is always 0.5."""
    name = f"class_{rate}" if label else "accuracy"
    gauge = partial(series, model=model, label=label, window=window, **more)
    return [gauge(name, 0.5), gauge(f"{name}_upper_bound", bound)]


def below(bound, target, model="pets", label=None, window="5m", rate="Recall"):
    subject = f'{rate} of class "{label}" in' if label else "Accuracy of"
    summary = (
        f'{subject} model "{model}" is at most {bound:.3f}, below the target of {target}.'
        f" It measures 0.500 in window {window}."
    )
    return alert(summary, model=model, label=label, target=str(target))


QUOTED = ODD.replace("\ufffd", "")  # with it, a name is matched by its code points
NAN = "NaN " * 31
CASES = [
    accuracy(
        "windows and replicas are one alert",
        measured(0.8) + measured(0.7, window="1h") + measured(0.8, instance="b"),
        [below(0.7, 0.9, window="1h")],
    ),
    accuracy(
        "an empty window hides no other",
        measured(NAN) + measured(0.7, window="1d"),
        [below(0.7, 0.9, window="1d")],
    ),
    Case(
        "StreamevalPrecisionBelowTarget",
        "critical",
        "a class's own target, and the general one",
        measured(0.6, label="cat", rate="precision")
        + measured(0.6, label="dog", rate="precision")
        + measured(0.75, label="fox", rate="precision"),
        [below(0.6, 0.7, label="dog", rate="Precision")],
        config="models.pets.min_precision = {cat = 0.5}",
    ),
    Case(
        "StreamevalPrecisionBelowTarget",
        "critical",
        "too few events to be sure",
        measured(0.75, label="cat", rate="precision"),
    ),
    accuracy("too few events to be sure", measured(0.95)),
    accuracy("an empty window", measured(NAN)),
    accuracy("one low sample", measured("1+0x29 0.6")),
    accuracy("`all` is left out", measured(0.6, window="all")),
    accuracy(
        "`all` as the only window",
        measured(0.6, window="all"),
        [below(0.6, 0.9, window="all")],
        flags=(*TARGETS, "--window", "all"),
    ),
    accuracy(
        "--alert-window",
        measured(0.6) + measured(0.7, window="1h"),
        [below(0.7, 0.9, window="1h")],
        flags=(*TARGETS, "--alert-window", "60m"),
    ),
    accuracy(
        "late labels are judged on `settled` alone, and prompt ones never",
        [
            *measured(0.6, "late"),
            *measured(0.7, "late", window="settled"),
            series("join_labels_late", 1, model="late"),
            *measured(0.6, window="settled"),
            series("join_labels_late", 0, model="pets"),
        ],
        [below(0.7, 0.9, "late", window="settled")],
    ),
    accuracy(
        "--alert-window holds for late labels too",
        [
            *measured(0.7),
            *measured(0.6, window="settled"),
            series("join_labels_late", 1, model="pets"),
        ],
        [below(0.7, 0.9)],
        flags=(*TARGETS, "--alert-window", "5m"),
    ),
    accuracy(
        "--alert-window settled",
        measured(0.6) + measured(0.7, window="settled"),
        [below(0.7, 0.9, window="settled")],
        flags=(*TARGETS, "--alert-window", "settled"),
        config='topic = "t"\nlabels-topic = "l"',
    ),
    accuracy(
        "a model's target replaces the general one",
        measured(0.8, "lax") + measured(0.6, "strict") + measured(0.8),
        [below(0.6, 0.99, "strict"), below(0.8, 0.9)],
        config="models.lax.min_accuracy = 0.7\nmodels.strict.min_accuracy = 0.99",
    ),
    recall(
        "the class that is low",
        measured(0.6, label="cat") + measured(0.9, label="dog"),
        [below(0.6, 0.8, label="cat")],
    ),
    recall("a class without events", measured(NAN, label="cat")),
    recall("too few events to be sure", measured(0.85, label="cat")),
    recall(
        "the most specific target holds",
        [
            row
            for model in ("pets", "zoo", "farm")
            for label in ("cat", "dog", "fox")
            for row in measured(0.7, model, label)
        ],
        [
            below(0.7, 0.95, label="dog"),
            below(0.7, 0.8, label="fox"),
            *(below(0.7, 0.8, "farm", label) for label in ("cat", "dog", "fox")),
        ],
        config="models.pets.min_recall = {cat = 0.6, dog = 0.95}\nmodels.zoo.min_recall = 0.6",
    ),
    recall(
        "classes go by the model's label rules, and no general target is needed",
        measured(0.6, label="Cat") + measured(0.6, label="1") + measured(0.6, label="dog"),
        [below(0.6, 0.7, label="Cat"), below(0.6, 0.9, label="1")],
        flags=("--ignore-case", "--classes", "Cat,1,dog"),
        config='[models.pets]\naliases = {kitten = "cat"}\nmin_recall = {KITTEN = 0.7, true = 0.9}',
    ),
    accuracy(
        "names stay text",
        measured(0.6, QUOTED) + measured(0.6),
        [below(0.6, 0.7, QUOTED), below(0.6, 0.9)],
        config=f"models.{json.dumps(QUOTED)}.min_accuracy = 0.7",
    ),
    recall(
        "names stay text",
        measured(0.6, ODD, ODD) + measured(0.6, ODD, "ab"),
        [below(0.6, 0.7, ODD, ODD), below(0.6, 0.8, ODD, "ab")],
        config=f'models.{json.dumps(ODD)}.min_recall = {{{json.dumps(ODD)} = 0.7, "a." = 0.1}}',
    ),
]
