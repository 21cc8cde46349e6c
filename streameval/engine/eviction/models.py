"""Which models have a place under `--max-models`, and which must make way for newcomers."""

import math
from collections.abc import Collection, Mapping
from itertools import compress

import numpy as np

from streameval.drift.snapshot import active
from streameval.engine.contest import Contest
from streameval.engine.eviction.policy import Cause, Sightings, Waitlist
from streameval.engine.model import Model
from streameval.engine.versions import versions_of
from streameval.events.models import name_and_version


def victims(
    models: Mapping[str, Model],
    named: Collection[str],
    contest: Contest,
    waitlist: Waitlist,
    cause: Cause,
    now: float,
) -> tuple[list[str], list[str]]:
    """Review the models. Give the junk, and the others that are gone, the longest gone first."""
    rows = {name: model.sightings() for name, model in models.items()}
    seen = Sightings(*np.array([*rows.values()]).reshape(-1, 3).T)
    is_rare, is_victim = seen.are_rare(), waitlist.review(cause, seen, now)
    junk = list(compress(models, is_victim & is_rare))
    junk = [name for name in junk if cause != "version" or name_and_version(name)[1]]
    gone = {*compress(models, is_victim & ~is_rare)}
    gone |= _superseded(models, dict(compress(rows.items(), ~is_rare)))
    needed, champions = set(named), contest.champions()
    for name, model in models.items():
        drift = model.detector.snapshot() if model.detector else None
        if contest.is_named(name) or (drift and active(drift.every_alarm)):
            needed.add(name)
        if name in needed or not (name in gone or name in junk):
            needed |= {champions.get(name, ""), (drift and drift.inherited_from) or ""}
    by_age = sorted(gone - needed, key=lambda name: (rows[name][2], rows[name][0], name))
    return [name for name in junk if name not in needed], by_age


def _superseded(
    models: Mapping[str, Model], sightings: dict[str, tuple[float, float, float]]
) -> set[str]:
    """Find the versions that have stopped, and that a later one of their model has followed."""
    found, begun, versions = set(), dict[str, float](), versions_of(models)
    for model, (_, first, last) in reversed(sightings.items()):
        if version := versions.get(model):
            if version.name in begun and (last <= begun[version.name] or not version.is_serving):
                found.add(model)
            begun[version.name] = max(first, begun.get(version.name, -math.inf))
    return found
