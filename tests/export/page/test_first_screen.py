"""What someone who was just woken up sees, on a desktop and on a phone. Events are simulated."""

from datetime import UTC, datetime
from random import Random

import pytest
from playwright.sync_api import expect

from streameval.kafka.protocol import KafkaClientError
from streameval.runtime.reading.metadata import ClusterMetadata
from tests.drift import incidents
from tests.export.page.streams import crowd, events, incident, pets
from tests.fake_kafka import NOW
from tests.rig import Rig

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 800}
CLIPPED = "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).map(b => b.ariaLabel)"


def widths(page):
    """Give the open page each width in turn, which is far quicker than to open it twice."""
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        yield size["width"]


def shows(page, selector, text):
    for _ in widths(page):
        expect(page.locator(selector).first).to_be_visible()
        expect(page.locator(selector).first).to_contain_text(text, use_inner_text=True)


def fits(page):
    for width in widths(page):
        assert page.locator(".scroller:not(:has(.heat))").evaluate_all(CLIPPED) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def broken_region():
    rig = Rig(**incidents.SETTINGS).send(*incidents.events(8000))
    return rig.send(*incidents.events(2000, 8000, broken="asia"))


def test_confusions_of_all_time_never_pass_for_a_windows(serve, page):
    old = events("c007", "c100", 5, timestamp=NOW - 3000)
    serve(crowd(300).send(*old), "#window=5m")
    shows(page, "#classes", "See those of all time")
    expect(page.locator("#matrix")).to_have_count(0)
    page.locator("#classes").get_by_role("link", name="c007").click()
    shows(page, "#taken_for h2", "It is mistaken for, of all time")


def test_a_frozen_model_has_one_state_and_one_count(serve, page):
    rig = Rig(**incidents.SETTINGS).send(*incidents.events(6000))
    serve(rig.send(*incidents.events(600, 6000, y_pred="cat"), *events("a", "a")))
    shows(page, "#fleet [data-title='Open incidents']", "1")
    page.locator("#fleet").get_by_role("link", name="events").click()
    shows(page, "#banner h2", "events degraded 1 open incident")
    shows(page, "#alarms tbody tr", "Frozen")
    expect(page.locator("main")).not_to_contain_text("No alarms")
    expect(page.get_by_text("open incident")).to_have_count(1)


def test_a_broken_segment_comes_first(serve, page):
    serve(broken_region())
    shows(page, "#banner .reason", 'Accuracy for region "asia" fell')
    shows(page, "#alarms tbody tr", "asia")
    assert page.locator("#alarms tbody tr").count() > 1
    fits(page)


@pytest.mark.parametrize(("size", "hold"), [(DESKTOP, "hover"), (PHONE, "focus")])
def test_the_fleets_rows_stay_put_while_one_is_held(serve, page, size, hold):
    page.set_viewport_size(size)
    site = serve(Rig().send(*events("a", "a", model="a"), *events("a", "a", model="b")))
    links = page.locator("#fleet tbody a")
    getattr(links.first, hold)()
    site.rig.send(
        *(events(truth, truth * 2 + "x", model="c")[0] for truth in "ab" * 20),
        *events("a", "b", model="b"),
    )
    site.publish()
    expect(links).to_have_text(["a", "b", "c"])
    page.locator("header h1").click()
    expect(links).to_have_text(["c", "b", "a"])


def test_a_recent_incident_leaves_a_mark(serve, page):
    serve(incident(healthy_again=30).send(*events("a", "a", model="zoo")))
    shows(page, "#fleet tr:has-text('pets') [data-title='Open incidents']", "one ended 30 s ago")
    expect(page.locator("#fleet tr", has_text="zoo")).not_to_contain_text("ended")
    fits(page)


def test_a_fall_has_its_class_its_size_and_its_command_on_the_first_screen(serve, page):
    serve(incident())
    # Cats were found 60 * 45 + 20 * 20 times in 4,000, and foxes always.
    shows(
        page,
        "#worst",
        "Worst class: cat 77.5% recall in this window \N{MINUS SIGN}12.5 points vs baseline",
    )
    shows(page, "#accuracy", "88.8% \N{MINUS SIGN}6.3 points vs baseline")
    for _ in widths(page):
        for selector in ("#banner .reason", ".incident pre", "#worst", "#accuracy .detail"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_a_fall_in_the_first_week_is_set_against_the_baseline_too(serve, page):
    serve(incident(baseline_period="7d"))
    shows(page, "#banner .reason", "the baseline is incomplete")
    for tile in ("#worst", "#accuracy"):
        shows(page, tile, "points vs baseline")


def test_the_worst_tags_are_at_the_top(show, page):
    tags = [f"t{number:02}" for number in range(40)]
    rig = Rig(multi_label=True).send(*events(tags, tags[:-2], 30), *events(tags, tags[:-1], 10))
    show(rig)
    shows(page, "#worst", "Worst tag: t39 0.0% recall Then t38 25.0%")
    expect(page.locator("#worst")).to_be_in_viewport()
    fits(page)


def test_a_warning_shows_only_on_the_models_of_its_topic(serve, page):
    rig = Rig(topic=("clean", "dirty")).send(*events("a", "a", 20, model="well"), topic="clean")
    site = serve(rig.send(*events("a", "a", 20), {"y_pred": "a"}, topic="dirty"), "#model=pets")
    shows(page, "#warnings", "many_rejects")
    page.get_by_label("Model", exact=True).select_option("well")
    shows(page, "#banner h2", "well")
    expect(page.locator("#warnings")).to_have_count(0)
    rig.send(*[{"y_pred": "a"}] * 60, *events("a", "a", model="pets"), topic="dirty")
    rig.send(*events("a", "a", model="well"), topic="clean")
    site.publish()
    expect(page.locator("#events .value")).to_have_text("21")
    expect(page.locator("#notices .bad")).to_have_count(0)


def test_a_missing_window_is_said_and_a_search_ends_with_its_model(look, page):
    rig = crowd(30).send(*(events(f"z{n}", f"z{n}", model="zoo")[0] for n in range(30)))
    look(rig, "?model=pets&window=7d")
    shows(page, "#notices", "There is no window 7d, so this is")
    page.get_by_label("Find a class").fill("c007")
    page.get_by_label("Model", exact=True).select_option("zoo")
    shows(page, "#classes tbody th", "z0")
    expect(page.get_by_label("Find a class")).to_have_value("")


def test_long_names_wrap_in_every_view(serve, page):
    model, cat, fox = "m" * 200, "c" * 200, "f" * 200
    serve(incident(model, cat, fox).send(*events("a", "a")))
    shows(page, "#fleet tbody a", model)
    fits(page)
    page.locator("#fleet tbody a").first.click()
    page.locator("#examples summary").click(position={"x": 4, "y": 8})
    fits(page)
    page.locator("#worst a").first.click()
    shows(page, "#taken_for tbody a", fox)
    fits(page)


def test_a_phone_keeps_the_main_columns(show, page):
    show(pets())
    fits(page)
    page.set_viewport_size(PHONE)
    headings = page.locator("#classes thead button:visible")
    expect(headings).to_have_text(["Class", "Support", "Recall", "Precision"])


def test_a_report_of_a_labelled_file_is_readable(evaluate, tmp_path, page):
    rows = ["1,1,1,0.9"] * 1000 + ["0,0,0,0.1"] * 2998 + ["0,1,0,0.6", "1,0,0,0.4"]
    flags = "--challenger-field", "model_b", "--score-field", "p"
    html = evaluate("\n".join(["y_true,y_pred,model_b,p", *rows]), *flags, form="html")
    (tmp_path / "report.html").write_text(html.stdout)
    page.goto((tmp_path / "report.html").as_uri())
    shows(page, "header", f"Report of {datetime.now(UTC):%Y-}")
    shows(page, "#verdicts h2", "model_b against champion")
    page.locator("#fleet").get_by_role("link", name="champion").click()
    shows(page, "#banner", "Of events.csv. The positive class is 1.")
    shows(page, "#comparison-0 tbody tr:has-text('Accuracy')", "99.98%")
    shows(page, "#comparison-0", "+0.03 points")
    expect(page.locator("#roc_auc")).to_be_visible()
    for text in ("Estimated accuracy", "default/", "<0.001 vs", "+<", "Rejects", "Findings"):
        expect(page.locator("body")).not_to_contain_text(text, use_inner_text=True)
    fits(page)


def test_the_accuracy_is_estimated_while_labels_are_missing(serve, page):
    rows = [(0, 0.1), (1, 0.9), (None, 0.8), (None, 0.3)] * 50
    rig = Rig(score_field="p", threshold=0.5, allow_unlabelled=True)
    serve(rig.send(*({"y_true": truth, "p": p} for truth, p in rows)))
    shows(page, "#estimated_accuracy", "measured: 100.0%")


def test_a_model_that_flags_36_of_8093_is_not_frozen(show, page):
    random = Random(0)
    flags = [random.random() < 0.05 for _ in range(6000)] + [n % 225 == 0 for n in range(8093)]
    rig = Rig(allow_unlabelled=True, baseline_events=5000)
    show(rig.send(*({"y_pred": int(y), "ts": NOW - 1500 + n / 10} for n, y in enumerate(flags))))
    shows(page, "#alarms tbody tr", "Predictions of")
    expect(page.locator("main")).not_to_contain_text("frozen", ignore_case=True)


def test_stopped_labels_and_a_stopped_kafka_are_not_blamed_on_the_producer(serve, page):
    rig, later = pets(allow_unlabelled=True), NOW + 400
    rig.service.publish()
    site = serve(rig.send(*events(None, "cat", 3, timestamp=later), now=later), now=later)
    shows(page, "#banner .reason", "Its predictions come, but no true labels")
    shows(page, "#welcome h2", "No labels in this window")
    expect(page.locator("main")).not_to_contain_text("producer")
    rig.service.watcher.look = lambda _: None
    rig.service.watcher.metadata = ClusterMetadata(problem=KafkaClientError("no broker is up"))
    rig.step(1)
    site.publish(later + 4000)
    shows(page, "#banner .reason", "use Kafka at fake")
    expect(page.locator("main")).not_to_contain_text("producer")


def test_joined_emoji_and_persian_are_as_written(show, page):
    family, persian = "\U0001f469\u200d\U0001f467", "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647"
    show(incident(cat=family, fox=persian))
    shows(page, "#banner .reason", f'"{family}" predicted as "{persian}"')
    shows(page, "#alarms tbody tr", f"{family} predicted as {persian}")
    fits(page)


def test_a_cause_is_not_overstated_and_examples_are_from_the_incident(show, page):
    show(incident(healthy_again=30))
    shows(page, "#banner", 'notably "cat" predicted as "fox"')
    expect(page.locator("main")).not_to_contain_text("mostly")
    page.locator("#examples summary").click(position={"x": 4, "y": 8})
    fits(page)
    bad = {f"{datetime.fromtimestamp(NOW - age, UTC):%Y-%m-%d %H:%M:%S}" for age in range(30, 50)}
    times = page.locator("#examples [data-title=Time]").all_text_contents()
    assert times
    assert set(times) <= bad
