"""Advice names flags. In Python, the same settings are arguments of `Evaluator`."""

import re

_FLAG = re.compile(r"(?<![\w'])--([a-z]+(?:-[a-z]+)*)")
#: By flag, where the argument has another name.
_ARGUMENTS = {
    "truth-alias": "truth_aliases",
    "prediction-alias": "prediction_aliases",
    "truth-field": "y_true",
    "prediction-field": "y_pred",
    "segment": "segments",
}


def with_arguments(advice: str) -> str:
    """Add the names of the arguments that do what the flags in some advice do.

    >>> with_arguments("add --exact-labels, or check --score-field")
    'add --exact-labels, or check --score-field. In Python, the flags are: exact_labels, score'
    """
    flags = dict.fromkeys(_FLAG.findall(advice))
    names = [_ARGUMENTS.get(own, own.removesuffix("-field").replace("-", "_")) for own in flags]
    return f"{advice}. In Python, the flags are: {', '.join(names)}" if names else advice
