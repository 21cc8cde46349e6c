"""Where in an event each field is: by flag, or guessed from the event's keys."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations, islice
from typing import Any, NamedTuple

from streameval.decode.messages.json_text import parse_json
from streameval.errors import RejectError, UsageError, quote
from streameval.events.raw import ABSENT, LABELS, Attribute, Column, Field

Path = tuple[str, ...]
#: For each field, the places to try, in order. The first that is present counts, even if null.
Plan = dict[Column, tuple[Path, ...]]

MAX_PATH_DEPTH = 16
#: Fields that have few distinct values.
REPEATING = (*LABELS, Field.MODEL, Field.VERSION, Field.CHALLENGER)
GUESSES = {
    Field.TRUTH: (
        *("y_true", "true", "true_label", "actual", "actual_label"),
        *("truth", "ground_truth", "target", "label", "obs", "labels"),
    ),
    Field.PREDICTION: (
        *("y_pred", "predicted", "predicted_label"),
        *("prediction", "prediction_label", "pred"),
        *("predictions", "pred_label", "predict", ".pred_class", "pred_class"),
    ),
    Field.TIME: ("timestamp", "time", "ts", "event_time", "date"),
    Field.MODEL: ("model", "model_name"),
    Field.ID: ("id",),
    Field.VERSION: ("model_version",),
    Field.WEIGHT: ("sample_weight", "sample_weights"),
    Field.SCORE: (),  # see `PROBABILITY`
}
#: Most events have none of these.
OPTIONAL = (Field.VERSION, Field.WEIGHT, Field.SCORE)
#: A key that may hold a class's probability: a prefix, and the class. Only its values can tell.
PROBABILITY = re.compile(
    r"((?:(?:y_|pred_|predict_|predicted_)?prob(?:a|s|ability|abilities)?|p|\.pred)[_. ]|p(?=\d+$))"
    r"(.+)",
    re.IGNORECASE,
)
#: In place of a flag, these mark the columns that never reach the intake: a key that fits
#: `PROBABILITY`; a list beside the scores that may name their classes; and such a list that may
#: as well be the truth.
CANDIDATE, NAMES, NAMES_OR_TRUTH = "candidate", "names", "names or truth"
NAME_KEYS = ("labels", "classes")
#: Where CloudEvents have their id on Kafka. A message without this header may have an `id`.
EVENT_ID = "@header.ce_id"
#: In `--score-field`, it stands for the name of each class.
CLASS = "{class}"
MAX_KEYS = 1024
_MAX_KEY_LENGTH = 256
_UNUSABLE_IN_KEY = re.compile('[\\\\"\x00-\x1f\ud800-\udfff]')  # msgspec can't match such keys
_KEYS_SHOWN = 30
#: More keys like `p_1` than this are taken for features, which are not worth reading.
_MAX_SHORT_CANDIDATES = 32
_FENCE = re.compile(r"```(?:json)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_OUTSIDE = re.compile(r"@key(\.|$)|@header\.")
_SEPARATORS = re.compile(r"[\s_-]+")


def can_learn(keys: Collection[str], limit: int = MAX_KEYS) -> bool:
    """Whether it is worth keeping a plan or a decoder for these keys, and possible."""
    return len(keys) <= limit and not any(
        len(key) > _MAX_KEY_LENGTH or _UNUSABLE_IN_KEY.search(key) for key in keys
    )


def loose(name: str) -> str:
    """The same for `True Label`, `trueLabel` and `true_label`."""
    return _SEPARATORS.sub("", name).lower()


class _NamesPath(Path):
    """It leads to the names of the scores' classes, which are no batch of events."""


class _GuessedPath(Path):
    """No flag has named it."""


class Tagged(NamedTuple):
    """Where some model is multi-label: whose lists are sets, and not batches of events."""

    #: By the raw value of an event's model. None if that is every model's.
    of_model: Callable[[Any], bool] | None = None
    #: For a join's labels, which name no model.
    of_labels: bool = True


@dataclass(frozen=True)
class Fields:
    """`given` holds the user's flags, by field."""

    given: Mapping[Column, str] = field(default_factory=dict)
    #: Without these, an event is rejected.
    needed: tuple[Field, ...] = LABELS
    #: Those that are guessed unless given.
    guessed: tuple[Field, ...] = (*LABELS, Field.TIME, Field.MODEL)
    #: The names in `GUESSES` that are not tried, as `loose` spells them.
    unguessed: Collection[str] = ()
    #: Paths that are tried before any guess, and that need not be there.
    tried: Mapping[Column, str] = field(default_factory=dict)
    #: For files: what an example shows of its row.
    shown: "Fields | None" = None
    tagged: Tagged | None = None
    #: Whether labels are what they look like, so that no list is one-hot and no default a null.
    exact_labels: bool = False

    @cached_property
    def labels(self) -> tuple[Field, ...]:
        """Both, or on one side of a join, one."""
        return tuple(name for name in LABELS if name in self.guessed)

    def __post_init__(self) -> None:
        for name, path in self.given.items():
            if not path or path.count(".") >= MAX_PATH_DEPTH:
                raise UsageError(
                    f"{name.flag} {quote(path)} must be a key, "
                    f"or a dotted path of up to {MAX_PATH_DEPTH} keys"
                )
            if name is Field.SCORE and path.count(CLASS) > 1:
                raise UsageError(f"--score-field takes {CLASS} once")
        for first, second in combinations((*LABELS, Field.CHALLENGER), 2):
            if first in self.given and self.given[first] == self.given.get(second):
                raise UsageError(f"{first.flag} and {second.flag} are the same; change one")

    def outside(self) -> dict[Column, str]:
        """The fields that are in the record's key or headers. `@timestamp` is an ordinary key."""
        paths = {**self.tried, **self.given}
        return {name: path for name, path in paths.items() if _OUTSIDE.match(path)}

    def plan(self, keys: Collection[str]) -> Plan:
        """The places that could hold each field, in an event with (some of) these keys."""
        spellings: dict[str, list[str]] = {}
        for key in sorted(keys):
            spellings.setdefault(loose(key), []).append(key)

        def matches(name: str) -> list[str]:
            return sorted(spellings.get(loose(name), ()), key=lambda key: key != name)

        plan: Plan = {}
        for name, path in {**self.tried, **self.given}.items():
            head, *rest = path.split(".")
            nested = [(key, *rest) for key in matches(head)] if rest else []
            inside = [*((key,) for key in matches(path)), *nested]
            inside.sort(key=lambda own: ".".join(own) != path)
            plan[name] = () if _OUTSIDE.match(path) else tuple(inside)
        # A key that a flag has taken is never guessed too: `label` may be the prediction.
        claims = (paths for name, paths in plan.items() if isinstance(name, Field))
        taken = {path[0] for paths in claims for path in paths}
        for name in self.guessed:
            if name not in self.given or (name, self.given[name]) == (Field.ID, EVENT_ID):
                guesses = (guess for guess in GUESSES[name] if loose(guess) not in self.unguessed)
                found = (key for guess in guesses for key in matches(guess) if key not in taken)
                plan[name] = (*plan.get(name, ()), *(_GuessedPath([key]) for key in found))
        if any(loose(path[-1]) == "time" for path in plan.get(Field.TIME, ())[:1]):
            plan[Field.DATE] = tuple((key,) for key in matches("date") if key not in taken)
        if CLASS in self.given.get(Field.SCORE, ""):
            plan |= _class_scores(self.given[Field.SCORE], keys, plan)
        elif Field.SCORE in self.given:
            plan |= _class_names(keys, plan)
        elif Field.SCORE in self.guessed:
            plan |= _candidates([key for key in keys if key not in taken])
        return plan

    def is_settled(self, plan: Plan) -> bool:
        """Whether each field has its first choice, so that no further key could take its place.

        The exceptions are a key that is spelled as the whole of a dotted path, and a key for an
        optional field that the plan lacks.
        """
        guessed = (name for name in self.guessed if name not in OPTIONAL or plan[name])
        choices: dict[Column, str] = {name: "".join(GUESSES[name][:1]) for name in guessed}
        choices |= {**self.tried, **self.given}
        if self.given.get(Field.ID) == EVENT_ID:
            choices[Field.ID] = GUESSES[Field.ID][0]
        if Field.DATE in plan or any(name.flag == CANDIDATE for name in plan):
            return False
        return all(
            _OUTSIDE.match(choice) or (plan[name] and ".".join(plan[name][0]) == choice)
            for name, choice in choices.items()
        )

    def lacking_keys(self, found: Collection[Column]) -> list[str]:
        """The two commonest spellings of each optional field that is guessed, and not yet found."""
        names = [name for name in OPTIONAL if name in self.guessed and name not in found]
        keys = [key for name in names for key in GUESSES[name][:1]]
        return [*keys, *(re.sub("_(.)", lambda match: match[1].upper(), key) for key in keys)]

    def advice(self, name: Column, event: dict[str, Any], noun: str = "keys") -> str:
        """What to tell the user about an event in which a field is absent, or is an object."""
        keys = [".".join(path) for path, _ in flattened(event)]
        keys += (key for key in event if not any(own.startswith(key) for own in keys))
        shown = ", ".join(quote(key, 60) for key in keys[:_KEYS_SHOWN]) or "none"
        advice = f"its {noun} are {shown}{', ...' if len(keys) > _KEYS_SHOWN else ''}; "
        flag = name.flag
        if name == Field.ID and self.labels == (Field.TRUTH,):
            flag = "--labels-id-field"
        if name in self.given:
            close = nearest(self.given[name], set(keys) - {self.given[name]})
            hint = f", whose nearest is {quote(close)}" if close else ""
            return advice + f"check {flag} {quote(self.given[name])}{hint}"
        return advice + f"name the right one with {flag}"


def nearest(path: str, paths: Collection[str]) -> str | None:
    """The path that the user has most likely meant: the same key further in, or one like it."""
    by_looks, wanted = {loose(own): own for own in sorted(paths)}, loose(path.replace(CLASS, ""))
    inside = [own for own in by_looks if own.rpartition(".")[2] == wanted]
    close = inside or get_close_matches(wanted, by_looks, 1)
    return by_looks[close[0]] if close else None


def is_class_score(column: Column) -> bool:
    """Such a column is named for its class."""
    return isinstance(column, Attribute) and column.flag in (Field.SCORE.flag, CANDIDATE)


def _candidates(keys: Collection[str]) -> Plan:
    """The keys that may each have a class's probability. It takes two with one prefix."""
    matches = [match for key in keys if (match := PROBABILITY.fullmatch(key))]
    sizes, repeats = Counter(own[1] for own in matches), Counter(own[0] for own in matches)
    return {
        Attribute(key, CANDIDATE): ((key,),)
        for key, prefix in (own.group(0, 1) for own in matches)
        if repeats[key] == 1 < sizes[prefix]
        and (len(prefix) > 2 or sizes[prefix] <= _MAX_SHORT_CANDIDATES)
    }


def _class_names(keys: Collection[str], plan: Plan) -> Plan:
    """The lists beside the scores that may name their classes, as zero-shot pipelines write.

    Inside an object there is no telling whether they exist, so they are looked for only beside a
    plural, such as `output.scores`.
    """
    found: Plan = {}
    for key in NAME_KEYS:
        beside = (own for own in plan[Field.SCORE] if own[-1] != key)
        paths = tuple(
            _NamesPath([*own[:-1], key])
            for own in beside
            if (own[-1].endswith("s") if own[1:] else list(keys).count(key) == 1)
        )
        is_truth = paths[:1] == plan.get(Field.TRUTH, ())[:1]
        if paths and not (is_truth and not isinstance(plan[Field.TRUTH][0], _GuessedPath)):
            found[Attribute(key, NAMES_OR_TRUTH if is_truth else NAMES)] = paths
    return found


def _class_scores(template: str, keys: Collection[str], plan: Plan) -> Plan:
    """`out.{class}` is the map `out`. Else each key that fits, and is no other field, is one."""
    before, after = template.split(CLASS)
    taken = {paths[0][0] for name, paths in plan.items() if paths and name is not Field.SCORE}
    found: Plan = {
        Attribute(key[len(before) : len(key) - len(after)], Field.SCORE.flag): ((key,),)
        for key in keys
        if key.startswith(before)
        and key.endswith(after)
        and len(key) > len(before + after)
        and key not in taken
    }
    if not found and not after and before.endswith(".") and before.split(".")[0] in keys:
        return {Field.SCORE: (tuple(before[:-1].split(".")),)}
    return found | {Field.SCORE: next(iter(found.values()), ())}


class Sealed:
    """A part of a message that is read only if it is used. So damage in it costs nothing else."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    def __repr__(self) -> str:
        return "…"

    @staticmethod
    def opened(value: Any) -> Any:
        try:
            return value._read() if isinstance(value, Sealed) else value
        except RecursionError:
            raise RejectError("malformed", "is nested too deeply") from None


def flattened(event: Mapping[str, Any]) -> Iterator[tuple[Path, Any]]:
    """The plain values up to four keys deep, and up to 200 at each depth."""
    level: list[tuple[Path, Any]] = [((), event)]
    for _ in range(4):
        below = (
            ((*path, str(key)), _looked_into(item))
            for path, value in level
            for key, item in (value.items() if isinstance(value, dict) else enumerate(value[:1]))
        )
        found = list(islice(below, 200))
        level = [(path, value) for path, value in found if isinstance(value, dict | list)]
        yield from ((path, value) for path, value in found if not isinstance(value, dict | list))


def _looked_into(value: Any) -> Any:
    with suppress(RejectError):
        return unpacked(Sealed.opened(value))
    return None


def unpacked(value: Any) -> Any:
    """JSON inside a string: all of it, or its one Markdown fence, as language models answer."""
    if not isinstance(value, str):
        return value
    texts = [value] if value.lstrip().startswith(("{", "[")) else []
    if "```" in value and len(fenced := _FENCE.findall(value)) == 1:
        texts += fenced
    for text in texts:
        with suppress(RejectError):
            return parse_json(text.encode(errors="surrogatepass"))
    return value


def find(event: Any, paths: tuple[Path, ...]) -> Any:
    for path in paths:
        value = follow(event, path)
        if type(value) is list and value and not isinstance(value[0], list):
            if isinstance(path, _NamesPath):
                return tuple(value)
            if isinstance(path, _GuessedPath) and path == ("labels",) and _is_zero_shot(event):
                continue
        if value is not ABSENT:
            return value
    return ABSENT


def _is_zero_shot(event: Mapping[str, Any]) -> bool:
    lists = [key for key, value in event.items() if type(value) is list and key != "labels"]
    return lists == ["scores"] and is_ranking(event["labels"], event["scores"])


def is_ranking(names: Sequence[Any], scores: Sequence[Any]) -> bool:
    """Whether these are classes from the likeliest down, rather than the truths of a batch."""
    return (
        all(type(name) is str for name in names)
        and all(type(score) in (int, float) for score in scores)
        and len(set(names)) == len(names) == len(scores) > 1
        and list(scores) == sorted(scores, reverse=True)
    )


def follow(value: Any, path: Path) -> Any:
    """The value at a path of keys and array positions. It goes into JSON text too.

    >>> follow({"a": [{"b": 7}]}, ("a", "0", "b"))
    7
    """
    for step in path:
        value = unpacked(value)
        if isinstance(value, dict):
            value = value.get(step, ABSENT)
            if isinstance(value, Sealed):
                value = Sealed.opened(value)
        elif isinstance(value, list) and is_position(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return ABSENT
    return value


def is_position(step: str) -> bool:
    return step.isascii() and step.isdigit() and len(step) < 10
