"""Finds each field in an event: at the path that a flag gives, or by guessing from the keys.

A field is something that streameval reads, such as the truth or the time. A path is a tuple of keys
into nested data. To guess is to try the common key names in `GUESSES`, in order. A field's values
are a column, and a column that is no `Field` is an `Attribute`, such as a segment.
"""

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
Paths = Collection[Path]
#: A plan has the paths to try for each field. The first that is present is used, even if null.
Plan = dict[Column, tuple[Path, ...]]

MAX_PATH_DEPTH = 16
#: These fields have few distinct values.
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
    Field.SCORE: (),  # Scores are guessed by `PROBABILITY`.
}
#: Where labels come by themselves, these are guessed for their time too.
_LABEL_TIMES = (
    *("labelled_at", "labeled_at", "label_time", "label_timestamp"),
    *("reviewed_at", "annotated_at", "verified_at", "resolved_at"),
)
#: Most events have none of these fields.
OPTIONAL = (Field.VERSION, Field.WEIGHT, Field.SCORE)
#: Keys such as `prob_cat`, `p.cat` and `p3` may hold a class's probability; only the values can
#: tell. The two groups are the prefix and the class.
PROBABILITY = re.compile(
    r"((?:(?:y_|pred_|predict_|predicted_)?prob(?:a|s|ability|abilities)?|p|\.pred)[_. ]|p(?=\d+$))"
    r"(.+)",
    re.IGNORECASE,
)
#: These stand in `Attribute.flag` for temporary columns, which are removed before validation: a key
#: that fits `PROBABILITY`; a list beside the scores that may name their classes; and such a list
#: that could also be the truth.
CANDIDATE, NAMES, NAMES_OR_TRUTH = "candidate", "names", "names or truth"
NAME_KEYS = ("labels", "classes")
#: Without a join, the id is read into this column for `SameIds` alone. It is removed before
#: validation, and nothing in it changes how an event is read.
SAMPLED_ID = Attribute("id", Field.ID.flag)
#: On Kafka, a CloudEvent's id is in this header. Without it, the key `id` is tried.
EVENT_ID = "@header.ce_id"
#: In `--score-field`, this stands for the name of each class.
CLASS = "{class}"
#: Nothing is cached for an event with more or longer keys than these.
_MAX_KEYS, _MAX_KEY_LENGTH = 1024, 256
_UNUSABLE_IN_KEY = re.compile('[\\\\"\x00-\x1f\ud800-\udfff]')  # msgspec can't match these.
_KEYS_SHOWN = 30
#: More keys like `p_1` than this are taken for features, which are not worth reading.
_MAX_SHORT_CANDIDATES = 32
_FENCE = re.compile(r"```(?:json)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_OUTSIDE = re.compile(r"@key(\.|$)|@header\.")
_SEPARATORS = re.compile(r"[\s_-]+")


def can_cache(keys: Collection[str], limit: int = _MAX_KEYS) -> bool:
    """Tell whether it is possible, and worth it, to cache a plan or a decoder for these keys."""
    return len(keys) <= limit and not any(
        len(key) > _MAX_KEY_LENGTH or _UNUSABLE_IN_KEY.search(key) for key in keys
    )


def loose(name: str) -> str:
    """Spell a name so that `True Label`, `trueLabel` and `true_label` are the same."""
    return _SEPARATORS.sub("", name).lower()


class _NamesPath(Path):
    """A path to class names. `find` gives them as a tuple, since a list means several events."""


class _GuessedPath(Path):
    """A path that no flag has named."""


class MultiLabelModels(NamedTuple):
    """Tells which models are multi-label, so that their lists are sets and not several events."""

    #: Takes the raw value of the model field. It is None if all models are multi-label.
    of_model: Callable[[Any], bool] | None = None
    #: Whether a join's late labels, which name no model, are sets.
    of_labels: bool = True


@dataclass(frozen=True)
class Fields:
    """The fields to read from one source. `given` has the paths from the user's flags."""

    given: Mapping[Column, str] = field(default_factory=dict)
    #: An event that lacks one of these fields is rejected.
    needed: tuple[Field, ...] = LABELS
    #: These fields are guessed unless `given` has them.
    guessed: tuple[Field, ...] = (*LABELS, Field.TIME, Field.MODEL)
    #: These names in `GUESSES`, spelled as by `loose`, are not tried.
    unguessed: Collection[str] = ()
    #: These paths are tried before any guess, and need not be there.
    tried: Mapping[Column, str] = field(default_factory=dict)
    #: In a file, an alarm's example shows these fields of its row.
    shown: "Fields | None" = None
    multi_label: MultiLabelModels | None = None
    #: If set, no list is read as one-hot, and no default value is suspected of being a null.
    exact_labels: bool = False
    #: If set, a table's reader loads every column, for `RawColumns.whole_rows`.
    whole: bool = False

    @cached_property
    def labels(self) -> tuple[Field, ...]:
        """The source has both the truth and the prediction, or on one side of a join only one."""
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

    @cached_property
    def outside(self) -> dict[Column, str]:
        """The fields that come from the Kafka key or headers. `@timestamp` is not one of them."""
        paths = {**self.tried, **self.given}
        return {name: path for name, path in paths.items() if _OUTSIDE.match(path)}

    @cached_property
    def needed_inside(self) -> list[Field]:
        """The fields that an event must have in its message's value, and not its key or headers."""
        return [name for name in self.needed if name not in self.outside]

    def plan(self, keys: Collection[str]) -> Plan:
        """Return the paths that could hold each field, in an event with some of these keys."""
        spellings: dict[str, list[str]] = {}
        for key in sorted(keys):
            spellings.setdefault(loose(key), []).append(key)

        def matches(name: str) -> list[str]:
            """Return the keys that are a spelling of a name, the exact one first."""
            return sorted(spellings.get(loose(name), ()), key=lambda key: key != name)

        plan: Plan = {}
        for name, path in {**self.tried, **self.given}.items():
            # `a.b` is the key "a.b", or the key "b" inside "a". An exact spelling comes first.
            head, *rest = path.split(".")
            paths: list[Path] = [(key,) for key in matches(path)]
            paths += [(key, *rest) for key in matches(head)] if rest else []
            paths.sort(key=lambda option: ".".join(option) != path)
            plan[name] = () if _OUTSIDE.match(path) else tuple(paths)
        # A key that a flag has taken is never guessed too: `label` may be the prediction.
        taken = {path[0] for name in plan if isinstance(name, Field) for path in plan[name]}
        for name in self.guessed:
            if name not in self.given or (name, self.given[name]) == (Field.ID, EVENT_ID):
                is_label_time = name is Field.TIME and self.labels == (Field.TRUTH,)
                names = (*GUESSES[name], *(_LABEL_TIMES if is_label_time else ()))
                guesses = (guess for guess in names if loose(guess) not in self.unguessed)
                free = (key for guess in guesses for key in matches(guess) if key not in taken)
                plan[name] = (*plan.get(name, ()), *(_GuessedPath([key]) for key in free))
        # A key named `time` may have only the time of day, with the day in a key named `date`.
        if any(loose(path[-1]) == "time" for path in plan.get(Field.TIME, ())[:1]):
            plan[Field.DATE] = tuple((key,) for key in matches("date") if key not in taken)
        if CLASS in self.given.get(Field.SCORE, ""):
            plan |= _class_scores(self.given[Field.SCORE], keys, plan)
        elif Field.SCORE in self.given:
            plan |= _class_names(keys, plan)
        elif Field.SCORE in self.guessed:
            plan |= _candidates([key for key in keys if key not in taken])
        return plan

    def is_final(self, plan: Plan) -> bool:
        """Tell whether each field has its first choice, so that no other key could displace it.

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
        """Return the usual key, in snake and camel case, of each optional field not yet found."""
        names = [name for name in OPTIONAL if name in self.guessed and name not in found]
        keys = [key for name in names for key in GUESSES[name][:1]]
        return [*keys, *(re.sub("_(.)", lambda match: match[1].upper(), key) for key in keys)]

    def advice(self, name: Column, event: dict[str, Any], noun: str = "keys") -> str:
        """Return what to tell the user about an event whose field is absent, or is an object."""
        keys = [".".join(path) for path, _ in flattened(event)]
        keys += (key for key in event if not any(path.startswith(key) for path in keys))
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
    """Return the path that the user most likely meant: the same key further in, or one like it."""
    originals = {loose(key): key for key in sorted(paths)}
    wanted = loose(path.replace(CLASS, ""))
    further_in = [key for key in originals if key.rpartition(".")[2] == wanted]
    close = further_in or get_close_matches(wanted, originals, 1)
    return originals[close[0]] if close else None


def is_class_score(column: Column) -> bool:
    """Tell whether a column has the scores of one class, after which it is named."""
    return isinstance(column, Attribute) and column.flag in (Field.SCORE.flag, CANDIDATE)


def is_class_names(column: Column) -> bool:
    return column.flag in (NAMES, NAMES_OR_TRUTH)


def _candidates(keys: Collection[str]) -> Plan:
    """Find keys that may each hold a class's probability. At least two must share a prefix."""
    matches = list(filter(None, map(PROBABILITY.fullmatch, keys)))
    key_counts = Counter(match.string for match in matches)
    prefix_counts = Counter(match[1] for match in matches)
    plan: Plan = {}
    for key, prefix in (match.group(0, 1) for match in matches):
        are_features = len(prefix) <= 2 and prefix_counts[prefix] > _MAX_SHORT_CANDIDATES
        if key_counts[key] == 1 and prefix_counts[prefix] > 1 and not are_features:
            plan[Attribute(key, CANDIDATE)] = ((key,),)
    return plan


def _class_names(keys: Collection[str], plan: Plan) -> Plan:
    """Find lists beside the scores that may name their classes, as zero-shot models write.

    They write {"labels": ["cat", "dog"], "scores": [0.9, 0.1]}, where `labels` is not the truth.
    `keys` has only the top-level keys, so for nested scores such lists are tried only if the
    scores' key is a plural, such as `output.scores`.
    """
    columns: Plan = {}
    for key in NAME_KEYS:
        beside = (path for path in plan[Field.SCORE] if path[-1] != key)
        paths = tuple(
            _NamesPath([*path[:-1], key])
            for path in beside
            if (path[-1].endswith("s") if path[1:] else list(keys).count(key) == 1)
        )
        is_truth = paths[:1] == plan.get(Field.TRUTH, ())[:1]
        if paths and (not is_truth or isinstance(plan[Field.TRUTH][0], _GuessedPath)):
            columns[Attribute(key, NAMES_OR_TRUTH if is_truth else NAMES)] = paths
    return columns


def _class_scores(template: str, keys: Collection[str], plan: Plan) -> Plan:
    """Find the keys that fit a template such as `p_{class}`, and are no other field.

    If none fits, `out.{class}` means the map under the key `out`.
    """
    before, after = template.split(CLASS)
    taken = {paths[0][0] for name, paths in plan.items() if paths and name is not Field.SCORE}
    columns: Plan = {
        Attribute(key[len(before) : len(key) - len(after)], Field.SCORE.flag): ((key,),)
        for key in keys
        if key.startswith(before)
        and key.endswith(after)
        and len(key) > len(before + after)
        and key not in taken
    }
    if not columns and not after and before.endswith(".") and before.split(".")[0] in keys:
        return {Field.SCORE: (tuple(before[:-1].split(".")),)}
    return columns | {Field.SCORE: next(iter(columns.values()), ())}


class LazyValue:
    """A part of a message that is decoded only if it is used, so unused damage does no harm."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read = read

    def __repr__(self) -> str:
        return "…"


def resolve(value: Any) -> Any:
    try:
        return value.read() if isinstance(value, LazyValue) else value
    except RecursionError:
        raise RejectError("malformed", "is nested too deeply") from None


def resolve_or(value: Any, if_damaged: Any) -> Any:
    with suppress(RejectError):
        return resolve(value)
    return if_damaged


def flattened(event: Mapping[str, Any]) -> Iterator[tuple[Path, Any]]:
    """Yield the plain values and their paths, up to four keys deep and up to 200 at each depth.

    >>> dict(flattened({"a": 1, "b": {"c": [2, 3]}}))  # A list gives only its first item.
    {('a',): 1, ('b', 'c', '0'): 2}
    """
    parents: list[tuple[Path, Any]] = [((), event)]
    for _ in range(4):
        children = (
            ((*path, str(key)), unpacked(resolve_or(item, None)))
            for path, value in parents
            for key, item in (value.items() if isinstance(value, dict) else enumerate(value[:1]))
        )
        level = list(islice(children, 200))
        parents = [(path, value) for path, value in level if isinstance(value, dict | list)]
        yield from ((path, value) for path, value in level if not isinstance(value, dict | list))


def unpacked(value: Any) -> Any:
    """Parse the JSON in a string, or in its one Markdown fence. Any other value stays as it is."""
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
    """Return the value at the first of these paths that an event has, or else ABSENT."""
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
    """Tell whether an event's `labels` only names the classes of its `scores`."""
    lists = [key for key, value in event.items() if type(value) is list and key != "labels"]
    return lists == ["scores"] and is_ranking(event["labels"], event["scores"])


def is_ranking(names: Sequence[Any], scores: Sequence[Any]) -> bool:
    """Tell whether these are classes from the likeliest down, and not several events' truths."""
    return (
        all(type(name) is str for name in names)
        and all(type(score) in (int, float) for score in scores)
        and len(set(names)) == len(names) == len(scores) > 1
        and list(scores) == sorted(scores, reverse=True)
    )


def follow(value: Any, path: Path) -> Any:
    """Return the value at a path of keys and array positions, going into JSON text too.

    >>> follow({"a": [{"b": 7}]}, ("a", "0", "b"))
    7
    """
    for key in path:
        if isinstance(value, str):
            value = unpacked(value)
        if isinstance(value, dict):
            value = value.get(key, ABSENT)
            if isinstance(value, LazyValue):
                value = resolve(value)
        elif isinstance(value, list) and is_position(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            return ABSENT
    return value


def is_position(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) < 10
