"""The page as one file, and the sections that it shares with the live page."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from streameval.counts.windows.calendar import Calendar
from streameval.counts.windows.timeline import Periods
from tests.drift import incidents
from tests.export.page.streams import crowd, events, incident, pets
from tests.fake_kafka import NOW
from tests.rig import Rig
from tests.services.topics import pairs


def test_it_holds_every_model_and_window_and_makes_no_request(show, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    file = show(pets(window=("5m", 4)).send(*events("a", "b", model="zoo")), "#model=pets")
    expect(page.locator("#accuracy")).to_contain_text("70.0%95% interval 48.1%\N{EN DASH}85.5%")
    page.get_by_role("button", name="last 4").click()
    expect(page.locator("#accuracy .value")).to_have_text("0.0%")
    expect(page.locator("#trend")).to_contain_text("Event number")
    page.get_by_label("Model", exact=True).select_option("zoo")
    expect(page.locator("#events .value")).to_have_text("1")
    assert requests == [file.as_uri()]


def test_the_matrix_shows_row_shares_or_counts(show, page):
    show(pets())
    cats = page.locator("#matrix tbody tr").first.locator("td")
    expect(cats).to_have_text(["75.0%", "25.0%", "0.0%"])
    page.get_by_role("button", name="Counts").click()
    expect(cats).to_have_text(["6", "2", "0"])


def test_counts_may_be_fractions(show, page):
    file = show(pets())
    file.write_bytes(file.read_bytes().replace(b'"cells":[[6,2,0]', b'"cells":[[1234.4,2.5,0.004]'))
    page.reload()
    page.get_by_role("button", name="Counts").click()
    cats = page.locator("#matrix tbody tr").first.locator("td")
    expect(cats).to_have_text(["1,234", "2.5", "0.004"])


def test_undefined_values_sort_last_in_either_order(show, page):
    show(pets())
    for order in (["cat", "dog", "owl"], ["dog", "cat", "owl"]):
        page.get_by_role("button", name="Precision").click()
        expect(page.locator("#classes tbody th")).to_have_text(order)


def test_many_classes_give_the_worst_confusions_and_a_search(show, page):
    show(crowd(300))
    expect(page.locator("#matrix tbody tr")).to_have_text(["c007c009975.0%", "c002c003125.0%"])
    names = page.locator("#classes tbody th")
    expect(names).to_have_count(25)
    expect(names.first).to_have_text("c007")
    page.get_by_role("button", name="Show all 300").click()
    expect(names).to_have_count(300)
    page.get_by_label("Find a class").press_sequentially("C299")
    expect(names).to_have_text(["c299"])
    page.get_by_role("button", name="5m").click()
    expect(page.locator("#classes")).to_contain_text("for up to 100 classes")


def test_an_alarm_has_its_cause_and_marks_the_trend(show, page):
    show(incident(), "#window=5m")
    row = page.locator("#alarms tbody tr", has_text="Recall of cat")
    expect(row).to_contain_text("ActiveRecall of cat90.0% → 40.0%cat predicted as fox")
    expect(page.locator("#banner")).to_contain_text('Recall of "cat" fell from 90.0% to 40.0%')
    expect(page.locator("#banner .badge")).to_have_text("degraded")
    expect(page.locator("#trend path.span")).to_be_visible()


def test_a_cleared_alarm_is_listed_with_no_open_incident(show, page):
    show(incident(healthy_again=30))
    expect(page.locator("#alarms tbody tr", has_text="Recall of cat")).to_contain_text("Cleared")
    expect(page.locator("#banner h2")).to_have_text("pets ok No open incident")


def test_the_trend_can_be_read_by_keyboard(show, page):
    show(incident(), "#window=5m")
    page.locator("#trend .plot").press("Home")
    expect(page.locator(".readout")).to_contain_text("Accuracy 95.0%")
    page.keyboard.press("End")
    expect(page.locator(".readout")).to_contain_text("Accuracy 70.0%")


def test_the_trend_draws_no_line_where_there_were_no_events(show, page):
    sent = (events("a", "a", timestamp=NOW - age)[0] for age in (105, 100, 5, 0))
    show(Rig().send(*sent), "#window=5m")
    assert page.locator(".series-0 .line").get_attribute("d").count("M") == 2


def test_without_times_event_numbers_stand_for_them(show, page):
    rig = Rig(window=(1000,), drift_step=100, baseline_events=1000)
    spec = replace(rig.engine.spec.default, periods=Periods(Calendar(100), by_events=True))
    rig.engine.reconfigure(replace(rig.engine.spec, default=spec), now=0)
    guesses = ("b" if number % (20 if number < 2000 else 2) == 0 else "a" for number in range(3000))
    rig.send(
        *(events("a", guess, timestamp=at)[0] for at, guess in enumerate(guesses, 1)), now=3000
    )
    show(replace(rig.engine.snapshot(3000), timed=False))
    expect(page.locator("#alarms")).to_contain_text("event 2,")
    page.locator("#trend .plot").press("End")
    expect(page.locator(".readout")).to_contain_text("From event 2,901 · 100 events")
    expect(page.locator("#trend path.span")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("UTC")


def test_a_file_without_events_says_why(show, page):
    reject = {"file": "a\udcff.csv", "line": 7, "reason": "malformed", "detail": "a ragged row"}
    show(Rig().send(b"{"), rejects=[reject])
    expect(page.locator("#welcome")).to_contain_text("No events yet")
    expect(page.locator("#rejects")).to_contain_text("a?.csv, line 7a ragged row")


@pytest.mark.parametrize(("scheme", "dark"), [("light", False), ("dark", True)])
def test_it_follows_the_colour_scheme(show, page, scheme, dark):
    page.emulate_media(color_scheme=scheme)
    show(pets())
    red = "(name) => Number(getComputedStyle(document.body)[name].match(/\\d+/)[0])"
    paper, ink = page.evaluate(red, "backgroundColor"), page.evaluate(red, "color")
    assert (ink - paper if dark else paper - ink) > 180


def test_it_fits_a_phone(show, page):
    page.set_viewport_size({"width": 340, "height": 700})
    show(incident(model="m" * 200, cat="c" * 200), "#window=5m", sources=["s" * 200])
    expect(page.locator("#banner")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_an_alarm_whose_class_stopped_coming_does_not_pass_for_recovered(show, page):
    rig = Rig(drift_step=50, baseline_events=1000).send(*pairs("ab" * 500, "ab" * 500))
    show(rig.send(*pairs("ab" * 200, "b" * 400), *pairs("b" * 2000, "b" * 2000)))
    expect(page.locator("#alarms tr", has_text="Recall of a")).to_contain_text("No more events")


def test_shifts_segment_alarms_and_examples(show, page):
    rig = Rig(**incidents.SETTINGS, example_field=("note",))
    rig.send(*incidents.events(8000), *incidents.events(2000, 8000, broken="<b>eu</b>"))
    show(rig.send(*incidents.events(600, 10_000, broken="<b>eu</b>", y_pred="cat")))
    expect(page.locator("#alarms")).to_contain_text("Accuracy for region <b>eu</b>")
    expect(page.locator("#examples tbody tr").first).to_contain_text("events, partition 0, offset")
    expect(page.locator("#examples tbody tr").first).to_contain_text("note: <i>")
    expect(page.locator("#alarms tr", has_text="Predictions of cat")).to_contain_text("Frozen")


def test_a_frozen_model_without_labels_does_not_look_healthy(show, page):
    rig = Rig(**incidents.SETTINGS, allow_unlabelled=True)
    rig.send(*incidents.events(6000, y_true=None))
    show(rig.send(*incidents.events(600, 6000, y_true=None, y_pred="cat")))
    expect(page.locator("#banner")).to_contain_text("the output is frozen")
    expect(page.locator("#alarms")).to_contain_text("Frozen")
