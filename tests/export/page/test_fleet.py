"""The table of all models."""

from playwright.sync_api import expect

from tests.export.page.streams import events, incident
from tests.fake_kafka import NOW
from tests.rig import Rig


def twelve():
    """`pets` has an alarm, `quiet` stopped twenty minutes ago, and `misread` shows no numbers."""
    rig = incident().send(*events("a", "a", model="quiet", timestamp=NOW - 1200), now=NOW - 1200)
    rig.service.publish()
    rig.send(*events("a", "0", 20, model="misread"), *events("b", "1", 20, model="misread"))
    return rig.send(*(events("a", "a", model=f"fine-{number}")[0] for number in range(9)))


def test_it_opens_on_all_models_with_the_worst_first(look, page):
    look(twelve(), "#window=5m")
    rows = page.locator("#fleet tbody tr")
    expect(rows).to_have_count(12)
    assert rows.locator("a").all_text_contents()[:4] == ["pets", "misread", "quiet", "fine-0"]
    assert rows.locator(".badge").all_text_contents()[:4] == [
        "degraded",
        "misread",
        "no_data",
        "learning",
    ]
    expect(page).to_have_title("Degraded: streameval")
    expect(page.locator("#banner h2")).to_have_text("2 of 12 models need attention: pets, misread")
    expect(rows.first).to_contain_text('Recall of "cat" fell')


def test_a_row_has_the_accuracy_against_the_baseline_the_traffic_and_its_age(serve, page):
    serve(twelve())
    pets, quiet = (page.locator("#fleet tbody tr").nth(place) for place in (0, 2))
    expect(pets.locator("[data-title='Open incidents']")).to_have_text("1")
    expect(pets.locator("[data-title=Accuracy]")).to_contain_text("88.8%\N{MINUS SIGN}6.3 points")
    expect(pets.locator("[data-title=Events]")).to_have_text("8,000")
    expect(quiet.locator("[data-title=Newest]")).to_have_text("20 min ago")


def test_a_row_leads_to_its_model_and_the_picker_leads_back(look, page):
    look(twelve())
    page.locator("#fleet").get_by_role("link", name="pets").click()
    expect(page.locator("#events .value")).to_have_text("8,000")
    page.get_by_label("Model", exact=True).select_option(label="All 12 models")
    expect(page.locator("#fleet tbody tr")).to_have_count(12)


def test_without_baselines_the_least_accurate_is_first(serve, page):
    wrong = [*events("a", "a", model="z"), *events("a", "b", model="z")]
    serve(Rig(drift=False).send(*events("a", "a", model="a"), *wrong))
    expect(page.locator("#fleet tbody a")).to_have_text(["z", "a"])
    expect(page.locator("#fleet .badge")).to_have_text(["ok"] * 2)
    expect(page.locator("#fleet")).to_contain_text("Its alarms are turned off")


def test_a_model_that_lacks_the_window_says_which_it_shows(serve, page):
    rig = Rig(window=("5m",), models={"b": {"window": ("1h",)}})
    serve(rig.send(*events("a", "a", model="a"), *events("a", "a", model="b")))
    expect(page.locator("#fleet [data-title=Model]")).to_have_text(["a", "bwindow 1h"])


def test_an_old_link_shows_all_models_and_says_so(serve, page):
    serve(twelve(), "#model=gone")
    expect(page.locator("#notices")).to_contain_text("counted for gone, so this is the list of all")
    expect(page.locator("#fleet")).to_be_visible()
