"""The `[models.KEY]` tables of the config file, which override the shared settings for some models.

KEY is a model's name or a glob. All the tables that match a model apply, the most specific last:
"spam-de" gets `[models."*"]`, then `[models."spam-*"]`, then `[models.spam-de]`. The result is the
model's *spec*, the checked settings that the engine takes.
"""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from streameval.config.counting import CountingConfig
from streameval.config.files.baseline_file import pick_test_set, read_test_sets
from streameval.config.option import blame_keys, table_location
from streameval.engine.spec import ModelSpec
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER_TAGS
from streameval.events.models import DEFAULT_MODEL, name_and_version

log = logging.getLogger(__name__)
#: Each star in a glob multiplies the time that a failing match can take.
MAX_STARS = 3
_MAX_CACHED_MODELS = 20_000
_WILDCARDS = {"*": "(?s:.*)", "?": "(?s:.)"}
_Keys = tuple[str, ...]


def _is_glob(key: str) -> bool:
    return "*" in key or "?" in key


def _specificity(key: str) -> tuple[int, bool]:
    return len(re.sub("[*?]", "", key)), not _is_glob(key)


class ModelTables:
    """Finds each model's spec. NAME's table also applies to NAME@VERSION and NAME/CHALLENGER."""

    def __init__(
        self,
        shared: CountingConfig,
        tables: Mapping[str, Mapping[str, Any]],
        file: str,
        has_versions: bool,
        challengers: Collection[str],
        zone: tzinfo,
    ) -> None:
        self._shared, self.tables, self._file, self._zone = shared, tables, file, zone
        self._has_versions, self._challengers = has_versions, sorted(challengers)
        for key in tables:
            if key.count("*") > MAX_STARS:
                location = self.table_location(key)
                raise UsageError(f"{location}: use up to {MAX_STARS} stars in a name")
        self.order = sorted(tables, key=_specificity)
        self._patterns = {key: re.compile(self.pattern(key, re.escape)) for key in self.order}
        self._test_sets_in = cache(lambda path: read_test_sets(Path(path)) if path else {})
        #: Models that have the same tables and the same test set (by its id) share one spec.
        self._specs: dict[tuple[_Keys, int, str | int], ModelSpec] = {}
        self.spec_of = lru_cache(_MAX_CACHED_MODELS)(self._find_spec)

    def table_location(self, key: str) -> str:
        return table_location(self._file, "models", key)

    def is_literal(self, key: str) -> bool:
        """Tell whether a table applies only to the one model that has its name."""
        return not (_is_glob(key) or self._has_versions or self._challengers)

    def pattern(self, key: str, escape: Callable[[str], str], with_challengers: bool = True) -> str:
        """Return a regular expression for the models that a table applies to."""

        def translated(text: str) -> str:
            return "".join(_WILDCARDS.get(letter) or escape(letter) for letter in text)

        name, version = name_and_version(key) if self._has_versions else (key, "")
        pattern = translated(name)
        if self._challengers and with_challengers:
            pattern += f"(?:/(?:{'|'.join(map(escape, self._challengers))}))?"
        if version:
            return f"{pattern}@{translated(version)}"
        return f"{pattern}(?:@[^@]+)?" if self._has_versions else pattern

    def keys_of(self, model: str) -> _Keys:
        """Return the keys of the tables that match a model, the most specific last."""
        return tuple(key for key, pattern in self._patterns.items() if pattern.fullmatch(model))

    def broader_than(self, key: str) -> list[str]:
        """Return the keys of the other tables that match this table's key."""
        return [other for other in self.keys_of(key) if other != key]

    def counting(
        self, keys: Sequence[str], last: Mapping[str, Any] | None = None
    ) -> CountingConfig:
        """Apply these tables, and then `last`. Aliases add up, and so do tags' thresholds."""
        counting = self._shared
        for table in (*(self.tables[key] for key in keys), last or {}):
            changes = {**table, "aliases": counting.aliases | table.get("aliases", {})}
            if table.keys() & {"baseline_events", "baseline_period"}:  # Either overrides both.
                changes = {"baseline_events": None, "baseline_period": None} | changes
            earlier = counting.threshold
            if earlier is not None and isinstance(table.get("threshold"), dict):
                by_tag = earlier if isinstance(earlier, dict) else {OTHER_TAGS: earlier}
                changes["threshold"] = by_tag | table["threshold"]
            counting = replace(counting, **changes)
        return counting

    def default(self) -> ModelSpec:
        return self._spec((), "")

    def known(self) -> list[str]:
        """List the models that the settings and the shared baseline file name."""
        test_sets = self._test_sets_in(self._shared.baseline)
        in_baseline = [] if test_sets.keys() == {DEFAULT_MODEL} else list(test_sets)
        return [*in_baseline, *(key for key in self.tables if not _is_glob(key))]

    def checked(self, key: str) -> ModelSpec:
        """Return a table's spec. An error names the table, and the setting that caused it."""

        def check(table: Mapping[str, Any]) -> None:
            if "multi_label" in table and self._has_versions and name_and_version(key)[1]:
                raise UsageError("all versions are of one kind; move it to the model's own table")
            counting = self.counting(self.broader_than(key), table)
            test_sets = self._test_sets_in(counting.baseline)
            if "baseline" in table and not _is_glob(key):
                pick_test_set(Path(table["baseline"]), test_sets, *self._baseline_names(key))
            counting.model_spec(None)

        location = self.table_location(key)
        blame_keys(location, self.tables[key], check)
        return blame_keys(location, {}, lambda _: self._spec(self.keys_of(key), key))

    def _find_spec(self, model: str) -> ModelSpec:
        """Apply a model's tables. While they conflict, leave the least specific one out."""
        keys = self.keys_of(model)
        while True:
            try:
                return self._spec(keys, model)
            except UsageError as error:
                location = self.table_location(keys[0])
                log.error("%s is left out for model %s: %s", location, quote(model), error)
                keys = keys[1:]

    def _spec(self, keys: _Keys, model: str) -> ModelSpec:
        counting = self.counting(keys)
        if self._challengers:  # To accept a champion's level says nothing of its challenger's.
            own = [key for key in keys if re.fullmatch(self.pattern(key, re.escape, False), model)]
            counting = replace(counting, baseline_tag=self.counting(own).baseline_tag)
        test_sets = self._test_sets_in(counting.baseline)
        names = self._baseline_names(model)
        test_set = next((test_sets[name] for name in names if name in test_sets), None)
        # A baseline file with one result fits any model, if it names none or a table gives it.
        is_in_table = any("baseline" in self.tables[key] for key in keys)
        if test_set is None and len(test_sets) == 1 and (is_in_table or DEFAULT_MODEL in test_sets):
            (test_set,) = test_sets.values()
        if (kind := (keys, id(test_set), counting.baseline_tag)) not in self._specs:
            spec = counting.model_spec(test_set)
            spec = replace(spec, shared_segments=self._shared.segment, zone=self._zone)
            self._specs[kind] = spec
        return self._specs[kind]

    def _baseline_names(self, model: str) -> list[str]:
        """List the names under which a baseline file may have a model: NAME@VERSION, then NAME."""
        return [model, name_and_version(model)[0]] if self._has_versions else [model]
