"""Quality by the day of prediction, on simulated days whose labels come late."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import accuracy_score, precision_score, recall_score

from streameval.engine.periods import LabelProgress
from streameval.export.page import feed
from streameval.export.page.history import History
from tests.export.page.streams import events, incident, pets
from tests.export.page.test_report import PAPER
from tests.fake_kafka import NOW
from tests.join.days import HOUR, SETTINGS, TODAY, backlog, read, simulate
from tests.join.rig import DAY, JoinRig, label, prediction
from tests.rig import Rig

#: All labels of the days up to `SETTLED_DAY` have come, and some of each later day have not.
DAYS, BAD_DAY, SETTLED_DAY = 30, 21, 24


def within_five_days(random, wrong):
    return random.uniform(0.5, 4, len(wrong))


@cache
def stream():
    """Two classes, of which c1 is rare."""
    days = simulate(within_five_days, DAYS, per_day=300, errors={BAD_DAY: 0.4})
    truth = (np.random.default_rng(0).random(len(days.time)) < 0.2).astype(int)
    return days._replace(truth=truth, prediction=truth ^ (days.truth != days.prediction))


@cache
def late():
    """Tests share this rig, and so don't change it."""
    return backlog(stream())


def name_of(day):
    return f"{datetime.fromtimestamp(stream().day(day), UTC):%a %Y-%m-%d}"


def numbers_on(day):
    """Accuracy, and the recall and precision of c1, of the labels that have come."""
    rows = (stream().time // DAY * DAY == stream().day(day)) & (stream().labelled_at < NOW)
    pairs = stream().truth[rows], stream().prediction[rows]
    return [score(*pairs) for score in (accuracy_score, recall_score, precision_score)]


def test_each_day_equals_sklearn():
    points = History(late().snapshot(), "m").data()["points"]
    assert [point["name"] for point in points] == [name_of(day) for day in range(DAYS)]
    for day, point in enumerate(points[:-2]):
        shown = [point[key] for key in ("accuracy", "recall", "precision")]
        assert shown == pytest.approx(numbers_on(day))
        assert point["has_alarm"] == (day == BAD_DAY)
    assert [point["state"] for point in points] == ["settled"] * 25 + ["not settled"] * 5


def test_the_page_leads_with_the_days_and_each_can_be_read(look, page):
    look(late())
    card = page.locator("main > .card").first
    expect(card.locator("h2")).to_have_text("Quality by day of prediction")
    expect(card.locator(".progress")).to_contain_text(
        f"The newest settled day is {name_of(SETTLED_DAY)}. Nearly all labels come within 5 days."
    )
    expect(card.locator(".legend")).to_contain_text("Baseline recall of c1AlarmNot settled")
    plot = card.locator(".plot").bounding_box()
    for selector, first, days in (("path.span", BAD_DAY, 1), (".mark.hatched", SETTLED_DAY + 1, 5)):
        box = card.locator(selector).bounding_box()
        edges = np.array([box["x"] - plot["x"], box["width"]]) / plot["width"] * DAYS
        assert edges == pytest.approx([first, days], abs=0.1)
    card.locator(".plot").press("Home")
    made = np.count_nonzero(stream().time < stream().day(1))
    accuracy, recall, precision = (f"{number:.1%}" for number in numbers_on(0))
    for text in (
        f"{name_of(0)} · settled{made} predictions, 100.0% labelledAccuracy {accuracy} (",
        f"Recall of c1 {recall}Precision of c1 {precision}",
    ):
        expect(page.locator(".readout")).to_contain_text(text)
    page.locator("#days").get_by_role("button", name="Show all 30").click()
    expect(page.locator("#days tr", has_text="alarm")).to_contain_text(name_of(BAD_DAY))
    alarm = page.locator("#alarms tbody tr", has_text="Accuracy")
    for title in ("Began (UTC)", "Ended"):
        day = f"predictions of {name_of(BAD_DAY)}"
        expect(alarm.locator(f"[data-title='{title}']")).to_contain_text(day)


def test_without_scripts_the_days_follow_the_incidents(preview):
    page = preview(late())
    assert page.locator("h3").all_inner_texts()[:2] == ["Incidents", "Quality by day of prediction"]
    rows = page.locator("table", has_text="Share labelled").locator("tbody tr")
    expect(rows.first).to_contain_text(f"{name_of(DAYS - 1)}not settled")
    numbers = "".join(f"{number:.1%}" for number in numbers_on(BAD_DAY))
    expect(rows.nth(DAYS - 1 - BAD_DAY)).to_contain_text(f"settled, alarm{numbers}")


def test_the_days_fit_paper_and_a_phone(show, page):
    show(late())
    for width, media in ((340, "screen"), (PAPER, "print")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(media=media)
        expect(page.locator("#by-day .mark")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#days tbody tr")).to_have_count(DAYS)
    assert page.locator("#days .scroller").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_the_settled_window_is_a_day_for_a_model_and_for_a_class(look, page):
    look(late(), "#window=settled")
    accuracy, recall, _ = numbers_on(SETTLED_DAY)
    expect(page.locator("#accuracy .value")).to_have_text(f"{accuracy:.1%}")
    expect(page.locator("#events .detail")).to_have_text(name_of(SETTLED_DAY))
    expect(page.locator("#trend")).to_have_count(0)
    page.locator("#classes").get_by_role("link", name="c1").click()
    expect(page.locator("#rates")).to_contain_text(f"Of {name_of(SETTLED_DAY)}.")
    expect(page.locator("#rates tr", has_text="Recall share")).to_contain_text(f"{recall:.1%}")
    expect(page.locator("#history .mark.hatched")).to_be_visible()


def test_a_model_with_late_labels_opens_on_its_settled_day():
    assert feed.choose(late().snapshot(), {}).window == "settled"
    assert feed.choose(pets().snapshot(), {}).window == "5m"


def test_the_fleet_has_the_settled_day_and_that_has_no_segments(look, page):
    rig = JoinRig(segment=("region",))
    old = [prediction(n, "a", ts=TODAY - 3 * DAY, model="old", region="eu") for n in range(4)]
    rig.send(*old, prediction(9, "a", ts=NOW, model="new"))
    look(rig.label(*(label(n, "ab"[n == 0], ts=TODAY - DAY / 2 - 1) for n in range(4))))
    rows = page.locator("#fleet tbody tr")
    page.get_by_role("button", name="5m").click()
    expect(rows.filter(has_text="old")).to_contain_text("window settled")
    page.get_by_role("button", name="settled").click()
    expect(rows.filter(has_text="new")).to_contain_text("window 5m")
    expect(rows.filter(has_text="old")).to_contain_text("75.0%")
    page.get_by_role("link", name="old").click()
    page.locator("#segments").get_by_role("link").click()
    expect(page.locator("#segment-0")).to_contain_text("eu")


def test_labels_have_not_stopped_until_they_are_overdue(serve, page):
    site = serve(backlog(simulate("next night", days=6, per_day=50)), "#window=5m")
    expect(page.locator("#welcome")).to_contain_text("the next labels aren\u2019t overdue")
    expect(page.locator("#welcome")).not_to_contain_text("producer")
    expect(page.locator(".progress")).to_contain_text("The next labels are due by")
    site.publish(NOW + DAY)
    expect(page.locator(".progress")).to_contain_text("The next labels were due by")
    expect(page.locator("#welcome")).not_to_contain_text("overdue")
    expect(page.locator("#banner .badge")).to_have_text("no_data")


def test_on_a_cold_start_it_says_what_is_not_known(show, page):
    show(backlog(simulate("alike", days=6, per_day=100)))
    expect(page.locator(".progress")).to_contain_text("No day is settled yet. Labels have so far")
    expect(page.locator(".progress")).to_contain_text("Most predictions have no label yet.")
    expect(page.locator("#events")).to_contain_text("Some days are not settled.")
    expect(page.locator("#banner")).to_contain_text("the baseline is learned from settled days")


def test_the_days_outlast_a_restart(tmp_path):
    with read(JoinRig(tmp_path, **SETTINGS), simulate("next night", days=5, per_day=20)) as rig:
        before = History(rig.snapshot(), "m").data()
    with JoinRig(tmp_path, **SETTINGS) as restarted:
        after = History(restarted.status().snapshot, "m").data()
    assert len(before["points"]) == 5
    assert json.dumps(after) == json.dumps(before)


def test_a_withheld_day_is_marked_and_has_no_numbers(show, page, monkeypatch):
    measure = LabelProgress.of

    def withholding(period, *rest):
        is_lost = period.start == stream().day(0)
        return measure(period, *rest)._replace(withheld="dropped" if is_lost else None)

    monkeypatch.setattr(LabelProgress, "of", withholding)
    show(late())
    expect(page.locator("#by-day .mark.crossed")).to_be_visible()
    expect(page.locator(".progress")).to_contain_text("raise --join-max-events")
    page.locator("#by-day .plot").press("Home")
    expect(page.locator(".readout")).to_contain_text("withheld")
    expect(page.locator(".readout")).to_contain_text("Accuracy \N{EN DASH}Recall of c1 \N{EN DASH}")


def test_a_corrected_alarm_says_so_and_marks_no_day(show, page):
    snapshot = late().snapshot()
    model = snapshot.models["m"]
    ended = [replace(alarm, cleared=NOW, ending="corrected") for alarm in model.drift.alarms]
    model = replace(model, drift=replace(model.drift, alarms=ended))
    show(replace(snapshot, counted={"m": model}))
    expect(page.locator("#alarms tbody .badge").first).to_have_text("Labels corrected")
    expect(page.locator("#by-day .legend")).not_to_contain_text("Alarm")


def test_without_a_join_days_and_hours_are_those_of_the_time_zone(show, page):
    rig = Rig(time_zone="America/Los_Angeles")
    show(rig.send(*(events("a", "a", timestamp=NOW - HOUR * age)[0] for age in (3, 2, 1))))
    expect(page.locator("#by-day h2")).to_have_text("Quality by hour of prediction")
    expect(page.locator("#days tbody th").first).to_have_text("Wed 2025-12-31 15:00")
    expect(page.locator("#by-day .tick.x").first).to_have_text("13:00")
    expect(page.locator("#by-day")).to_contain_text("2025-12-31, America/Los_Angeles")
    show(rig.send(*(events("a", "b", timestamp=NOW - DAY * age + HOUR)[0] for age in (4, 2))))
    page.reload()
    days = ["Wed 2025-12-31", "Mon 2025-12-29", "Sat 2025-12-27"]
    expect(page.locator("#days tbody th")).to_have_text(days)


def test_tags_and_weights_have_a_history(show, page):
    rig = Rig(multi_label=True, weight_field="w")
    for age in (5, 4, 3, 1):
        time = {"timestamp": NOW - age * DAY}
        rig.send(*events(["a"], ["a"], w=3, **time), *events(["a", "b"], ["b"], w=1, **time))
    show(rig)
    page.locator("#by-day .plot").press("End")
    expect(page.locator(".readout")).to_contain_text("Exact match 75.0%")


def test_with_too_little_history_a_report_leads_with_its_trend(show, page):
    show(incident())
    expect(page.locator("main > .card").first).to_have_id("trend")
    expect(page.locator("#by-day, #days")).to_have_count(0)


def test_a_report_of_joined_files_leads_with_the_days(evaluate, tmp_path, page):
    days = simulate("next night", days=5, per_day=20)
    rows = [",".join(map(str, row.values())) for row in days.predictions()]
    labels = tmp_path / "labels.jsonl"
    labels.write_text("\n".join(map(json.dumps, days.labels())))
    html = evaluate("\n".join(["id,y_pred,ts", *rows]), "--labels", labels, form="html")
    (tmp_path / "report.html").write_text(html.stdout)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("main > .card").first).to_have_id("by-day")
    expect(page.locator("#days tbody tr")).to_have_count(5)
    expect(page.locator(".progress")).not_to_contain_text("due")
