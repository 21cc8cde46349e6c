"""The `[models.NAME]` tables: which of them apply to a model, and the spec that they give it."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streameval.config.counting import CountingConfig
from streameval.config.files.baseline_file import pick_test_set, read_test_sets
from streameval.config.option import blame_keys, table_location
from streameval.engine.spec import ModelSpec
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER_TAGS
from streameval.events.models import DEFAULT_MODEL, name_and_version
from streameval.metrics.held_out import TestSet

log = logging.getLogger(__name__)
MAX_STARS = 3
_MAX_REMEMBERED = 20_000
_Keys = tuple[str, ...]


def is_glob(key: str) -> bool:
    return "*" in key or "?" in key


class ModelTables:
    """Finds each model's spec. NAME's table also applies to NAME@VERSION and NAME/CHALLENGER."""

    def __init__(
        self,
        shared: CountingConfig,
        tables: Mapping[str, Mapping[str, Any]],
        file: str,
        has_versions: bool,
        challengers: Collection[str],
    ) -> None:
        self._shared, self.tables, self._file = shared, tables, file
        self._has_versions, self._challengers = has_versions, sorted(challengers)
        if crowded := [key for key in tables if key.count("*") > MAX_STARS]:
            raise UsageError(
                f"{self.table_location(crowded[0])}: use up to {MAX_STARS} stars in a name"
            )
        #: The tables' names are ordered from the least specific to the most.
        self.order = sorted(
            tables, key=lambda key: (len(re.sub("[*?]", "", key)), not is_glob(key))
        )
        self._patterns = {key: re.compile(self.pattern(key, re.escape)) for key in self.order}
        self._test_sets: dict[str, dict[str, TestSet]] = {}
        self._specs: dict[tuple[_Keys, int], ModelSpec] = {}
        self._by_model: dict[str, ModelSpec] = {}

    def table_location(self, key: str) -> str:
        return table_location(self._file, "models", key)

    def is_literal(self, key: str) -> bool:
        """Tell whether a table applies only to the one model that has its name."""
        return not (is_glob(key) or self._has_versions or self._challengers)

    def pattern(self, key: str, escape: Callable[[str], str]) -> str:
        """Return a regular expression for the models that a table applies to."""

        def translated(text: str) -> str:
            return "".join({"*": "(?s:.*)", "?": "(?s:.)"}.get(c) or escape(c) for c in text)

        name, version = name_and_version(key) if self._has_versions else (key, "")
        pattern = translated(name)
        if self._challengers:
            pattern += f"(?:/(?:{'|'.join(map(escape, self._challengers))}))?"
        if version:
            return f"{pattern}@{translated(version)}"
        return pattern + "(?:@[^@]+)?" * self._has_versions

    def keys_of(self, model: str) -> _Keys:
        """Return the names of the tables that match a model's name, or another table's name."""
        return tuple(key for key, pattern in self._patterns.items() if pattern.fullmatch(model))

    def counting(
        self, keys: Sequence[str], last: Mapping[str, Any] | None = None
    ) -> CountingConfig:
        """Apply these tables, and then `last`. Aliases add up, and so do tags' thresholds."""
        counting = self._shared
        for table in (*(self.tables[key] for key in keys), last or {}):
            if table.keys() & {"baseline_events", "baseline_period"}:
                counting = replace(counting, baseline_events=None, baseline_period=None)
            aliases = counting.aliases | table.get("aliases", {})
            if (
                isinstance(table.get("threshold"), dict)
                and (base := counting.threshold) is not None
            ):
                earlier = base if isinstance(base, dict) else {OTHER_TAGS: base}
                table = {**table, "threshold": earlier | table["threshold"]}
            counting = replace(counting, **{**table, "aliases": aliases})
        return counting

    def default(self) -> ModelSpec:
        return self._spec((), "")

    def known(self) -> list[str]:
        """List the models that the settings and the shared baseline file name."""
        shared = self._read(self._shared.baseline)
        named = [] if shared.keys() == {DEFAULT_MODEL} else list(shared)
        return [*named, *(key for key in self.tables if not is_glob(key))]

    def checked(self, key: str) -> ModelSpec:
        """Return a table's spec. An error names the table, and the key that caused it."""
        keys = self.keys_of(key)
        earlier = [other for other in keys if other != key]

        def build(table: Mapping[str, Any]) -> ModelSpec:
            if "multi_label" in table and self._has_versions and name_and_version(key)[1]:
                raise UsageError("all versions are of one kind; move it to the model's own table")
            counting = self.counting(earlier, table)
            found = self._read(counting.baseline)
            if "baseline" in table and not is_glob(key):
                pick_test_set(Path(table["baseline"]), found, *self._names_of(key))
            return counting.model_spec(None)

        blame_keys(self.table_location(key), self.tables[key], build)
        return blame_keys(self.table_location(key), {}, lambda _: self._spec(keys, key))

    def spec_of(self, model: str) -> ModelSpec:
        if len(self._by_model) > _MAX_REMEMBERED:
            self._by_model.clear()
        keys = () if model in self._by_model else self.keys_of(model)
        while model not in self._by_model:
            try:
                self._by_model[model] = self._spec(keys, model)
            except UsageError as error:  # Overlapping globs conflict, so drop the less specific.
                location, keys = self.table_location(keys[0]), keys[1:]
                log.error("%s is left out for model %s: %s", location, quote(model), error)
        return self._by_model[model]

    def _spec(self, keys: _Keys, model: str) -> ModelSpec:
        counting = self.counting(keys)
        found = self._read(counting.baseline)
        test_set = next((found[name] for name in self._names_of(model) if name in found), None)
        # A baseline file with one result fits any model, if it names none or a table gives it.
        is_in_table = any("baseline" in self.tables[key] for key in keys)
        if test_set is None and len(found) == 1 and (is_in_table or DEFAULT_MODEL in found):
            (test_set,) = found.values()
        if (keys, id(test_set)) not in self._specs:
            self._specs[keys, id(test_set)] = replace(
                counting.model_spec(test_set), shared_segments=self._shared.segment
            )
        return self._specs[keys, id(test_set)]

    def _names_of(self, model: str) -> list[str]:
        return [model, name_and_version(model)[0]] if self._has_versions else [model]

    def _read(self, path: str | None) -> dict[str, TestSet]:
        if path and path not in self._test_sets:
            self._test_sets[path] = read_test_sets(Path(path))
        return self._test_sets[path] if path else {}
