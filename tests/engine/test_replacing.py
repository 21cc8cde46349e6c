"""An engine takes over what another has counted again."""

from tests.engine.driver import Driver
from tests.fake_kafka import NOW


def events(model, right, wrong=0, classes="ab"):
    """The right ones come first."""
    return [
        {
            "model": model,
            "y_true": classes[n % 2],
            "y_pred": classes[(n + (n >= right)) % 2],
            "ts": NOW - 1000 + n,
        }
        for n in range(right + wrong)
    ]


def engine_with(*batches, **settings):
    driver = Driver(settings)
    for batch in batches:
        driver.send("events", batch, NOW)
    return driver


def pairs_of(driver):
    return {name: model.pairs for name, model in driver.engine.models.items()}


def test_each_model_is_replaced_dropped_kept_merged_or_taken_over():
    settings = {"models": {"named": {}}, "max_models": 6}
    names = "replaced", "dropped", "named", "kept", "merged"
    ours = engine_with(*(events(name, 10) for name in names), **settings)
    names = "replaced", "kept", "merged", "new"
    theirs = engine_with(*(events(name, 4) for name in names), **settings)
    model = theirs.engine.models["replaced"]
    ours.engine.replace_models(theirs.engine, {"replaced", "dropped", "named"}, {"kept"}, ())
    assert pairs_of(ours) == {"replaced": 4, "named": 0, "kept": 10, "merged": 14, "new": 4}
    assert ours.engine.models["replaced"] is model
    ours.send("events", events("sixth", 4), NOW)
    assert (pairs_of(ours)["sixth"], ours.engine.rejected) == (4, {})


def test_a_kept_detector_goes_on_under_the_new_numbering():
    settings = {"baseline_events": 200, "drift_step": 20}
    ours = engine_with(events("m", 300, 100), **settings)
    theirs = engine_with(events("m", 10, classes="ba"), **settings)
    before = ours.engine.snapshot(NOW).models["m"].drift
    ours.engine.replace_models(theirs.engine, {"m"}, (), {"m"})
    after = ours.engine.snapshot(NOW).models["m"].drift
    assert before.active
    assert (pairs_of(ours), after.events, after.active) == ({"m": 10}, 200, before.active)


def test_a_comparison_comes_along():
    ours = engine_with(events("old", 50), events("new", 50), champion="old")
    theirs = engine_with(events("old", 200), events("new", 150, 50), champion="old")
    wanted = theirs.engine.comparisons.comparison("new").to_dict()
    ours.engine.replace_models(theirs.engine, {"old", "new"}, (), ())
    assert ours.engine.comparisons.comparison("new").to_dict() == wanted
