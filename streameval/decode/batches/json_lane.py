"""The lane of JSON messages that have one envelope, between the same bytes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches import columns
from streameval.decode.batches.columns import UnfitError
from streameval.decode.batches.json_passes import Habits, is_named, passes_of
from streameval.decode.batches.lane import Pass, Taken, nothing_taken, taken
from streameval.decode.batches.recipe import Outline, Recipe
from streameval.decode.batches.shape import Shape
from streameval.decode.fields import Fields, Path, can_learn, follow, loose, unpacked
from streameval.decode.messages.defaults import Defaults
from streameval.decode.messages.envelopes import (
    Envelope,
    envelope_of,
    is_foreign,
)
from streameval.decode.schemas.connect import AS_WRITTEN, ConnectTypes
from streameval.events.raw import LABELS, MAY_BE_SETS, Column, Field
from streameval.events.tags.text import MAX_TAGS

_MAX_NAMES = 2048
#: Each costs a new decoder, so labels or scored classes without end can't have one each.
_LESSONS = 50
#: In one batch. Each costs a new recipe.
_KEY_LESSONS = 16
#: Of the messages whose unknown keys are skipped, one in so many is searched for a version's key
#: and a weight's in every spelling.
_SEARCHED = 32


class Margins(NamedTuple):
    """What comes before and after the JSON: a schema's id, or Connect's wrapper with its schema."""

    prefix: bytes
    suffix: bytes

    def fit(self, value: bytes) -> bool:
        return value.startswith(self.prefix) and value.endswith(self.suffix)

    def cut(self, values: Sequence[Any], lengths: Ints) -> Sequence[Any]:
        prefix, suffix = self
        if not (prefix or suffix):
            return values
        with suppress(TypeError):  # one of them is None
            cut = list(map(bytes.removeprefix, values, repeat(prefix)))
            cut = list(map(bytes.removesuffix, cut, repeat(suffix))) if suffix else cut
            if lengths.sum() - sum(map(len, cut)) == len(prefix + suffix) * len(values):
                return cut
        inner = slice(len(prefix), -len(suffix) or None)
        return [own[inner] if own and self.fit(own) else None for own in values]


class JsonLane:
    def __init__(
        self,
        fields: Fields,
        margins: Margins,
        envelope: Envelope,
        types: ConnectTypes | None,
        defaults: Defaults,
    ) -> None:
        """`types` are given for messages in Connect's wrapper."""
        self.margins, self.envelope = margins, envelope
        self.passes: list[Pass] = []
        self._fields, self._defaults = fields, defaults
        self._types, self._is_wrapped = types or AS_WRITTEN, types is not None
        self._recipe: Recipe | None = None
        self._keys: dict[str, None] = {}
        self._habits, self._is_stale = Habits(), False
        self._name_lessons = self._score_lessons = _LESSONS
        self._key_lessons = _KEY_LESSONS

    def learn(self, message: dict[str, Any], rows: Iterable[Mapping[Column, Any]]) -> None:
        """From a message of this lane that the general way has read."""
        is_change = self.envelope is Envelope.CHANGE
        for event in (message.get("after"), message.get("before")) if is_change else (message,):
            if isinstance(event, dict) and not event.keys() <= self._keys.keys():
                self._learn_keys(event)
        for path in self._recipe.paths if self._recipe else ():
            for depth in range(len(self.envelope.root) + 1, len(path)):
                self._learn_string(path[:depth], message)
        for row in rows if self._name_lessons else ():
            for name, value in row.items():
                is_set = self._fields.tagged and type(value) is list and name in MAY_BE_SETS
                for own in value[:MAX_TAGS] if is_set else (value,):
                    if type(own) is str and own not in self._habits.names and is_named(name):
                        self._habits.names.add(own)
                        self._is_stale = True

    def prepare(self) -> None:
        """Before each batch, put to use what has been learned."""
        self._key_lessons = _KEY_LESSONS
        if not self._is_stale:
            return
        self._is_stale, self.passes = False, []
        self._name_lessons = max(0, self._name_lessons - 1)
        if not (self._name_lessons and can_learn(self._habits.names, _MAX_NAMES)):
            self._habits.names, self._name_lessons = set(), 0
        if recipe := self._recipe:
            lacking = self._fields.lacking_keys(recipe.places)
            with suppress(UnfitError):
                for wanted in passes_of(recipe, self._types, self._habits, lacking):
                    sought = {loose(key).encode() for key in lacking if not wanted.allowed}
                    self.passes.append(partial(self._read, recipe, Shape(wanted), sought))

    def _learn_keys(self, keys: Collection[str]) -> None:
        """Keys that can't be read together with the known ones replace those."""
        if not self._key_lessons:
            return
        self._key_lessons -= 1
        for choice in (self._keys | dict.fromkeys(keys), dict.fromkeys(keys)):
            if recipe := self._recipe_for(choice):
                self._keys, self._recipe, self._is_stale = choice, recipe, True
                return

    def _recipe_for(self, keys: Collection[str]) -> Recipe | None:
        """None if a message of another envelope could have some of these keys, and no others."""
        is_distinct = envelope_of(keys) is self.envelope and not is_foreign(keys)
        if can_learn(keys) and (is_distinct or self.envelope is Envelope.CHANGE):
            with suppress(UnfitError):
                outline = Outline(self.envelope, self._is_wrapped, list(keys))
                return Recipe(self._fields, outline, self._defaults)
        return None

    def _learn_string(self, path: Path, message: dict[str, Any]) -> None:
        if path not in self._habits.in_strings:
            value = follow(message, path)
            if isinstance(value, str) and isinstance(unpacked(value), dict):
                self._habits.in_strings.add(path)
                self._is_stale = True

    def _learn_scored(self, scores: Any) -> None:
        """From maps that the quick pass hasn't taken, if two at the ends have the same classes."""
        if not (self._score_lessons and isinstance(scores, list) and len(scores) > 1):
            return
        first, last = scores[0], scores[-1]
        if not (isinstance(first, dict) and isinstance(last, dict) and can_learn(first)):
            return
        if first.keys() == last.keys() != set(self._habits.scored):
            self._score_lessons -= 1
            self._habits.scored = list(first) if self._score_lessons else ()
            self._is_stale = True

    def _read(
        self, recipe: Recipe, shape: Shape, sought: set[bytes], values: Sequence[Any], lengths: Ints
    ) -> Taken:
        """It takes nothing if it finds one of the `sought` keys, which its shape would skip."""
        searched = b"".join(filter(None, values[::-_SEARCHED])) if sought else b""
        if any(map(searched.lower().translate(None, b" _-").__contains__, sought)):
            return nothing_taken(len(values))
        whole, misfits = shape.read(self.margins.cut(values, lengths))
        found, may_have_lists = {}, False
        for path, names in recipe.paths.items():
            head, meaning = self._types.along(path)
            found[path] = columns.followed(columns.mapped(whole[head], meaning), path[len(head) :])
            may_have_lists |= not shape.is_scalar(head) and any(own in LABELS for own in names)
        has_row = np.ones(len(values), np.bool_)
        has_row[misfits] = False
        rows = recipe.rows(found, len(values) - len(misfits), may_have_lists)
        self._learn_scored(rows.columns.get(Field.SCORE))
        return taken(rows, has_row)
