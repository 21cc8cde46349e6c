"""The user's targets for accuracy, recall and precision, and the alerts for missing them.

A target counts as missed only when the upper end of the metric's confidence interval is below it.
Where labels come late, mistakes may be labelled sooner or later than the rest, which biases the
rolling windows. By default, only the newest day that has its labels, `settled`, is then judged.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeVar

from streameval.counts.windows.span import ALL, SETTLED
from streameval.engine.label_timing import has_late_labels
from streameval.engine.snapshot import ModelSnapshot
from streameval.errors import quote
from streameval.export.rules import promql
from streameval.export.rules.promql import SERVICE, Rule, RuleScope, latest, matcher, string

T = TypeVar("T")


class ModelFilter(NamedTuple):
    """Selects the model of one name, or those that match a regular expression, or else all."""

    name: str | None = None
    pattern: str | None = None

    def matchers(self, equal: bool) -> list[str]:
        if self.pattern is not None:
            return [f"model{'=~' if equal else '!~'}{string(self.pattern)}"]
        return [] if self.name is None else [matcher("model", self.name, equal=equal)]

    def matches(self, model: str) -> bool:
        if self.pattern is None:
            return self.name in (None, model)
        # The pattern is RE2's, which differs from Python's only in how it escapes a character.
        pattern = re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", self.pattern)
        return bool(re.fullmatch(pattern, model))


class ClassTargets(NamedTuple):
    """The least recall or precision of some named classes, and that of all the rest."""

    by_class: Mapping[str, float]
    rest: float | None


class JudgedWindows(NamedTuple):
    """The windows on which targets are judged. The default ones give way to `settled`."""

    names: tuple[str, ...]
    is_default: bool

    def of(self, model: ModelSnapshot) -> list[str]:
        """List those that a model is judged on now."""
        names = (SETTLED,) if self.is_default and has_late_labels(model) else self.names
        present = [name for name in names if name in model.windows]
        # A file without times has no time windows, and a join may have no settled day yet.
        return present if present or (model.delay and SETTLED in names) else [ALL]

    def select(self, scope: RuleScope, name: str, matchers: list[str]) -> str:
        """Write PromQL for a metric's series in the windows that `of` lists."""
        chosen = latest(scope.series(name, _among(self.names), *matchers))
        if not self.is_default:
            return chosen
        settled = latest(scope.series(name, matcher("window", SETTLED), *matchers))
        late = f"on ({SERVICE}, model) {latest(scope.series('join_labels_late'))} == 1"
        return f"(\n    {chosen}\n      unless {late}\n    or {settled}\n      and {late}\n  )"


@dataclass(frozen=True)
class Targets:
    """The targets, and the windows to judge. In each mapping, a model's last match applies."""

    windows: Mapping[ModelFilter, JudgedWindows]
    accuracy: Mapping[ModelFilter, float | None]
    recall: Mapping[ModelFilter, ClassTargets]
    precision: Mapping[ModelFilter, ClassTargets]

    def missed(self, name: str, model: ModelSnapshot) -> str | None:
        """Tell in words the first target that a model misses, as the rules below judge it."""
        accuracy = _entry(self.accuracy, name)
        rates = {"recall": _entry(self.recall, name), "precision": _entry(self.precision, name)}
        rates = {rate: shares for rate, shares in rates.items() if any(shares)}
        for window in _entry(self.windows, name).of(model) if accuracy or rates else ():
            summary = model.windows[window].confusion(brief=0)
            below = f"in window {window} is below"
            if accuracy and summary.accuracy_interval[1] < accuracy:
                return f"accuracy {below} its target of {accuracy}"
            for rate, (by_class, rest) in rates.items():
                bounds = summary.columns[f"{rate}_upper_bound"].tolist()
                for label, bound in zip(summary.classes, bounds, strict=True):
                    if bound < (target := by_class.get(label, rest or 0)):
                        return f"{rate} of {quote(label)} {below} its target of {target}"
        return None


def _entry(entries: Mapping[ModelFilter, T], model: str) -> T:
    return next(entries[models] for models in reversed([*entries]) if models.matches(model))


def target_rules(scope: RuleScope, targets: Targets) -> Iterator[Rule]:
    accuracy = [(matchers, share) for matchers, share in _selections(targets.accuracy) if share]
    recall, precision = list(_by_class(targets.recall)), list(_by_class(targets.precision))
    of_class = 'class "{{ $labels.class }}" in '
    names = [name for windows in targets.windows.values() for name in windows.names]
    any_window = _among(dict.fromkeys([*names, SETTLED]))
    for name, metric, labels, shares, subject in (
        ("Accuracy", "accuracy", ("model",), accuracy, ""),
        ("Recall", "class_recall", ("model", "class"), recall, of_class),
        ("Precision", "class_precision", ("model", "class"), precision, of_class),
    ):
        conditions = []
        for (matchers, share), (models, windows) in product(shares, _selections(targets.windows)):
            bound = windows.select(scope, f"{metric}_upper_bound", [*models, *matchers])
            # The window is not a label of the alert, so that one incident pages once.
            below = f"min by ({SERVICE}, {', '.join(labels)}) ({bound} < {share})"
            conditions.append(f'label_replace(\n  {below},\n  "target", "{share}", "", ""\n)')
        if conditions:
            summary = (
                f"{promql.bind(*labels)}{name} of {subject}"
                'model "{{ $labels.model }}" is at most {{ printf "%.3f" $value }},'
                " below the target of {{ $labels.target }}." + _measured(metric, any_window)
            )
            expr = "\nor\n".join(conditions)
            yield Rule(f"Streameval{name}BelowTarget", "critical", expr, summary, wait=120)


def _among(windows: Iterable[str]) -> str:
    return f"window=~{string('|'.join(windows))}"


def _selections(entries: Mapping[ModelFilter, T]) -> Iterator[tuple[list[str], T]]:
    """Yield each entry's label matchers and value. No model matches two entries."""
    order = list(entries)
    for index, models in enumerate(order):
        later = [other for other in order[index + 1 :] if None in (models.name, other.name)]
        others = (text for other in later for text in other.matchers(equal=False))
        yield [*models.matchers(equal=True), *others], entries[models]


def _by_class(entries: Mapping[ModelFilter, ClassTargets]) -> Iterator[tuple[list[str], float]]:
    for matchers, (by_class, rest) in _selections(entries):
        if rest:
            yield [*matchers, *(matcher("class", label, equal=False) for label in by_class)], rest
        for label, share in by_class.items():
            yield [*matchers, matcher("class", label)], share


def _measured(metric: str, windows: str) -> str:
    """Write the end of a summary: the metric itself, in the window that has the alert's bound."""
    worst = f"bottomk(1, {promql.own_latest(f'{metric}_upper_bound', windows)} == %[2]v)"
    text = ' It measures {{ printf "%.3f" .Value }} in window {{ .Labels.window }}.'
    return promql.per_result(f"{promql.own_latest(metric)} and {worst}", text, "$own $value")
