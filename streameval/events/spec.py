"""What the user has said about a model's labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

from streameval.errors import RejectError, UsageError, quote
from streameval.events.events import MISSING
from streameval.events.labels import PADDING, LabelRules

OTHER_TAGS, _USUAL_THRESHOLD = "*", 0.5


@dataclass(frozen=True)
class LabelSpec:
    classes: tuple[object, ...] = ()
    aliases: Mapping[Any, Any] = field(default_factory=dict)
    ignore_case: bool = False
    text_labels: bool = False
    #: The class whose probability a single score is. None stands for the class 1.
    positive: object = None
    #: An event without a prediction is positive from this score on.
    threshold: float | None = None
    #: Whether a label is a set of classes, which are then called tags.
    multi_label: bool = False
    #: By tag, in place of `threshold`.
    thresholds: Mapping[Any, float] = field(default_factory=dict)
    #: Whether the user has said that the scores are logits.
    logits: bool = False
    #: Whether labels are taken as they are spelled, with no guess at what they mean.
    is_exact: bool = False
    #: Aliases of one side alone. A truth whose alias is empty or None is no label.
    truth_aliases: Mapping[Any, Any] = field(default_factory=dict)
    prediction_aliases: Mapping[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_thresholds()
        if self.multi_label and any(self.side_aliases):
            raise UsageError("tags take no aliases of one side; use aliases in the config file")
        declared, aliases = self.declared, self.alias_keys
        has_positive = self.positive is not None and not self.multi_label
        if declared and has_positive and self.positive_key not in declared:
            raise UsageError("the positive class is not among the classes; add it to them")
        for label, target in aliases.items():
            if label in declared:
                raise UsageError(f"{quote(label)} is both a class and an alias; remove one")
            if target in aliases or (declared and target not in declared):
                raise UsageError(
                    f"the alias {quote(label)} points to {quote(target)}, which is not a class; "
                    "point it to one of the classes"
                )

    def _check_thresholds(self) -> None:
        usual = _USUAL_THRESHOLD if self.threshold is None else self.threshold
        for own in (usual, *self.thresholds.values()):
            if not (isinstance(own, Real) and abs(float(own)) <= 1e100):
                raise UsageError("the threshold must be a number, such as 0.5")
            if self.logits and not 0 < float(own) < 1:
                raise UsageError("with --logits, the threshold is a probability, such as 0.5")
        if self.thresholds and not self.multi_label:
            raise UsageError("a threshold for each tag needs --multi-label; or give one number")
        for key in self._tag_thresholds:
            if self.declared and key not in self.declared:
                raise UsageError(f"{quote(key)} has a threshold, and is not among the classes")

    def with_threshold(self, given: float | Mapping[Any, float] | None) -> "LabelSpec":
        """In a map by tag, `*` stands for all others."""
        if not isinstance(given, Mapping):
            return replace(self, threshold=given)
        by_tag = {tag: own for tag, own in given.items() if tag != OTHER_TAGS}
        return replace(self, threshold=given.get(OTHER_TAGS, _USUAL_THRESHOLD), thresholds=by_tag)

    def threshold_of(self, tag: str) -> float | None:
        return self._tag_thresholds.get(tag, self.threshold)

    @cached_property
    def _tag_thresholds(self) -> dict[str, float]:
        return {self.class_key(self.key(tag)): own for tag, own in self.thresholds.items()}

    @cached_property
    def predicts_negatives(self) -> bool:
        """Whether a score under the threshold stands for a class."""
        return self.threshold is not None and not self.multi_label

    @cached_property
    def spelling(self) -> LabelRules:
        """The rules before any class or alias is declared."""
        return LabelRules(self.ignore_case, self.text_labels)

    @cached_property
    def rules(self) -> LabelRules:
        named = frozenset([*self.declared, *self.alias_keys, *self.alias_keys.values()])
        named = named.union(*self.side_aliases)
        return replace(self.spelling, declared=named)

    def key(self, label: object) -> str:
        """The key of a label that the user named in a setting."""
        try:
            return self.spelling.spell(label)
        except RejectError as error:
            raise UsageError(f"a class in the settings {error.detail}; remove it") from None

    def class_key(self, label: str) -> str:
        """The key of a label's class. The label may have been read under other settings."""
        try:
            key = self.spelling.spell(label)
        except RejectError:  # folding the case can make a label too long
            key = label
        return self.alias_keys.get(key, key)

    @cached_property
    def declared(self) -> dict[str, str]:
        """Each declared class's key, with the name that it is shown by."""
        shown: dict[str, str] = {}
        for label in self.classes:
            key = self.key(label)
            if key in shown:
                raise UsageError(
                    f"the classes {quote(shown[key])} and {quote(label)} are the same class; "
                    "remove one, or tell codes apart with --text-labels"
                )
            shown[key] = str(label).strip() if isinstance(label, str | bool) else key
        return shown

    @cached_property
    def alias_keys(self) -> dict[str, str]:
        pairs = ((self.key(label), self.key(target)) for label, target in self.aliases.items())
        return {label: target for label, target in pairs if label != target}

    @cached_property
    def side_aliases(self) -> tuple[dict[str, str], dict[str, str]]:
        """For truths and for predictions, by key. An empty alias stands for no value."""
        truths, predictions = (
            {self.key(label): "" if to in ("", None) else self.key(to) for label, to in own.items()}
            for own in (self.truth_aliases, self.prediction_aliases)
        )
        return truths, {label: to or MISSING for label, to in predictions.items()}

    def is_no_label(self, truth: str) -> bool:
        """Whether an alias says so, or else it is padding of which the settings say nothing."""
        if truth in self.side_aliases[0]:
            return not self.side_aliases[0][truth]
        return truth == PADDING and not self.is_exact and truth not in self.rules.declared

    def shown(self, label: object) -> str:
        """The name that a label's class has in reports."""
        key = self.class_key(self.key(label))
        return self.declared.get(key, key)

    @cached_property
    def positive_key(self) -> str:
        usual = self.side_aliases[1].get("1", 1)
        return self.class_key(self.key(usual if self.positive is None else self.positive))

    @cached_property
    def unnamed_key(self) -> str:
        """Stands for the other class of a binary model, until an event names that."""
        return f"not {self.positive_key}"

    @cached_property
    def negative_key(self) -> str:
        """What a score under the threshold predicts."""
        binary = ("0", "1") if self.positive_key in ("0", "1") else ()
        others = [key for key in self.declared or binary if key != self.positive_key]
        return others[0] if len(others) == 1 else self.unnamed_key

    def reads_like(self, other: "LabelSpec") -> bool:
        """Whether two labels are the same class under both, or under neither."""
        ours, theirs = (
            (own.spelling, own.alias_keys, own.side_aliases, own.multi_label)
            for own in (self, other)
        )
        return ours == theirs


#: Gives the label settings for a model's code in a batch.
SpecOf = Callable[[int], LabelSpec]
