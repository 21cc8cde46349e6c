"""What the page is given, without a browser."""

import json
from dataclasses import replace

import numpy as np

from streameval.counts.windows.window import Period
from streameval.export.page.trend import MAX_POINTS, trend
from streameval.export.page.view import WORST_CONFUSIONS, matrix
from tests.export.page.site import Site
from tests.export.page.streams import crowd, events, pets
from tests.fake_kafka import NOW
from tests.services.program import fetch


def test_the_worst_confusions_are_the_largest_cells_off_the_diagonal():
    cells = np.random.default_rng(0).permutation(900).reshape(30, 30) / 4
    cells[np.diag_indices(30)] = 1000
    worst = matrix(replace(crowd(30).report("pets"), confusion=cells), 100)["worst"]
    largest = sorted(cells[~np.eye(30, dtype=bool)], reverse=True)[:WORST_CONFUSIONS]
    assert [pair["count"] for pair in worst] == largest
    assert [cells[pair["truth"], pair["prediction"]] for pair in worst] == largest


def test_a_long_trend_is_merged_without_losing_an_event():
    snapshot = pets().engine.snapshot(NOW)
    model = snapshot.models["pets"]
    whole = model.windows["all"]
    periods = [Period(n * 60, n * 60 + 60, whole.view.counts) for n in range(1001)]
    model = replace(model, windows={"all": replace(whole, periods=periods)})
    points = trend(model, "all", snapshot)["points"]
    assert MAX_POINTS / 2 < len(points) <= MAX_POINTS
    assert sum(point["events"] for point in points) == 1001 * 20
    assert {point["accuracy"] for point in points} == {0.7}


def test_readers_of_different_models_get_their_own():
    site = Site(pets().send(*events("a", "a", model="zoo")))
    try:
        for name in ("pets", "zoo", "pets"):
            assert (
                json.loads(fetch(f"{site.url}page.json?model={name}")[1])["view"]["model"] == name
            )
    finally:
        site.close()
