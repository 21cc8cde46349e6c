"""What the passes of a JSON lane take from a message.

The sure pass takes only keys that it knows, since any other might be a better guess for a field.
The quick one comes first. It skips unknown keys where no better guess exists, and takes the scores
of the usual classes as plain numbers.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streameval.decode.batches.columns import UnfitError
from streameval.decode.batches.recipe import Recipe
from streameval.decode.batches.shape import SCALAR, Wanted, one_of
from streameval.decode.fields import (
    NAME_KEYS,
    NAMES,
    NAMES_OR_TRUTH,
    REPEATING,
    Path,
    can_learn,
    is_class_score,
    is_position,
)
from streameval.decode.messages.envelopes import FOREIGN_KEYS, Envelope, telling_keys
from streameval.decode.schemas.connect import ConnectTypes
from streameval.events.raw import MAY_BE_SETS, Attribute, Column, Field

#: With so many unused keys, it pays not to look at their values.
_MANY_KEYS = 8
_CHANGE_KEYS = ("before", "after", "source", "op")


@dataclass
class Habits:
    """What a lane's messages have shown of their values."""

    #: The texts of the fields that have few.
    names: set[str] = field(default_factory=set)
    #: Paths at which there was JSON in a string.
    in_strings: set[Path] = field(default_factory=set)
    #: The classes that a map of scores has.
    scored: Sequence[str] = ()


def is_named(column: Column) -> bool:
    """Whether it usually has few distinct values."""
    return column in REPEATING or (isinstance(column, Attribute) and not is_class_score(column))


def passes_of(
    recipe: Recipe, types: ConnectTypes, habits: Habits, lacking: Collection[str]
) -> list[Wanted]:
    """`lacking` has the keys that would be guessed for a field that no message has had yet."""
    sure = _sure(recipe, types, habits)
    within_reach = {path for path in recipe.paths if _is_member(path, recipe, types, habits)}
    quick = sure
    if habits.scored and (scores := _score_path(recipe, types)) in within_reach:
        quick = replace(quick, grids={scores: habits.scored}, required={scores})
    has_many_unused = len(recipe.outline.keys) >= len(recipe.places) + _MANY_KEYS
    if has_many_unused and recipe.is_settled and _required(recipe) <= within_reach:
        quick = _opened(quick, recipe, lacking)
    return [sure] if quick is sure else [quick, sure]


def _sure(recipe: Recipe, types: ConnectTypes, habits: Habits) -> Wanted:
    kinds: dict[Path, Any] = {}
    for path, names in recipe.paths.items():
        head, meaning = types.along(path)
        if meaning or Field.SCORE in names or any(map(_is_list_of_names, names)):
            kinds[head] = Any
        else:
            kinds[head] = one_of(habits.names) if names and all(map(is_named, names)) else SCALAR
            if recipe.takes_sets and any(name in MAY_BE_SETS for name in names):
                kinds[head] |= list[kinds[head]]  # type: ignore[valid-type]
    if any(path[:depth] in kinds for path in recipe.roots for depth in range(len(path) + 1)):
        raise UnfitError  # a whole row has a meaning of its own
    envelope, _, keys = recipe.outline
    return Wanted(
        kinds,
        allowed=dict.fromkeys(recipe.roots, keys),
        refused={(): FOREIGN_KEYS} if envelope is Envelope.CHANGE else {},
        order=(*keys, *_CHANGE_KEYS),
        in_strings=habits.in_strings,
    )


def _opened(wanted: Wanted, recipe: Recipe, lacking: Collection[str]) -> Wanted:
    """It insists on each field's first choice, and refuses the few keys that could matter still."""
    envelope, _, keys = recipe.outline
    telling = [*recipe.outline.aliases, *recipe.dotted_paths, *lacking]
    telling += NAME_KEYS if Field.SCORE in recipe.places else ()
    telling += () if envelope is Envelope.CHANGE else telling_keys(keys)
    unknown = [key for key in dict.fromkeys(telling) if key not in keys]
    if not can_learn(unknown):
        return wanted
    refused = {**wanted.refused, **dict.fromkeys(recipe.roots, unknown)}
    required = {*wanted.required, *_required(recipe)}
    return replace(wanted, allowed={}, refused=refused, required=required)


def _required(recipe: Recipe) -> set[Path]:
    names = (paths[0] for name, paths in recipe.places.items() if _is_list_of_names(name))
    return recipe.first_choices() - {path for path in names if len(recipe.paths[path]) == 1}


def _is_list_of_names(column: Column) -> bool:
    return column.flag in (NAMES, NAMES_OR_TRUTH)


def _is_member(path: Path, recipe: Recipe, types: ConnectTypes, habits: Habits) -> bool:
    """Whether the decoder itself goes all the way along a path, and so can insist on it."""
    taken_whole: Collection[Path] = {*habits.in_strings, *recipe.paths}
    return (
        types.along(path)[0] == path
        and can_learn(path)
        and not any(map(is_position, path))
        and not any(path[:depth] in taken_whole for depth in range(len(path)))
    )


def _score_path(recipe: Recipe, types: ConnectTypes) -> Path:
    """Empty unless the scores are plain JSON in one place, and nothing else is read from there."""
    paths = recipe.places.get(Field.SCORE, [])
    if len(paths) != 1 or types.along(paths[0])[1]:
        return ()
    within = {path: own for path, own in recipe.paths.items() if path[: len(paths[0])] == paths[0]}
    return paths[0] if within == {paths[0]: [Field.SCORE]} else ()
