"""The table of classes, and each class's own page."""

import pytest
from playwright.sync_api import expect

from streameval.export import terms
from tests.export.page.streams import crowd, events, incident, textbook
from tests.rig import Rig

SICK = ["100", "5", "10", "50", "95.2%", "83.3%", "90.9%", "16.7%", "4.8%", "93.0%"]


def test_the_four_counts_and_the_six_rates_have_names_and_meanings(look, page):
    look(textbook())
    rows = page.locator("#textbook tbody tr")
    expect(rows.locator("td:nth-of-type(1) b")).to_have_text(SICK)
    expect(rows.nth(3).locator("th")).to_have_text("True negatives (TN) of others, and left alone")
    sick = page.locator("#classes tbody tr", has_text="sick")
    for value in SICK:
        expect(sick).to_contain_text(value)


def test_with_more_classes_the_meanings_are_under_the_table(show, page):
    show(crowd(30))
    meanings = [f"{term.short} {term.meaning}" for term in (*terms.COUNTS, *terms.RATES)]
    expect(page.locator("#classes .meanings li")).to_have_text(meanings)


def test_a_class_among_300_shows_what_it_is_confused_with(look, page):
    look(crowd(300).send(*events("c250", "c007", 2)), "#window=5m")
    page.get_by_label("Find a class").fill("c007")
    page.keyboard.press("Enter")
    expect(page.locator("#crumbs h1")).to_have_text("c007")
    expect(page.locator("#rates tbody tr", has_text="Recall").first).to_contain_text("25.0%")
    expect(page.locator("#taken_for tbody tr")).to_have_text(["c009975.0%"])
    expect(page.locator("#taken_from tbody tr")).to_have_text(["c250240.0%"])
    expect(page.locator("#taken_for")).to_contain_text("kept only for all events")
    page.locator("#taken_for").get_by_role("link", name="c009").click()
    expect(page.locator("#taken_from tbody tr")).to_have_text(["c007975.0%"])


def test_a_class_has_its_history_and_its_alarms(look, page):
    look(incident(), "#window=5m&class=cat")
    page.locator("#history .plot").press("Home")
    expect(page.locator(".readout")).to_contain_text("Recall 90.0%")
    page.keyboard.press("End")
    expect(page.locator(".readout")).to_contain_text("Recall 40.0%")
    expect(page.locator("#alarms tbody tr")).to_contain_text("Recall of cat")


def test_a_tag_has_a_page_without_confusions(look, page):
    look(Rig(multi_label=True).send({"y_true": ["a", "b"], "y_pred": ["a"]}), "#class=b")
    expect(page.locator("#rates tbody tr").nth(1).locator("b")).to_have_text("1")
    expect(page.locator("#taken_for")).to_have_count(0)


def test_a_link_to_a_class_that_is_gone_says_so(look, page):
    look(textbook(), "#class=gone")
    expect(page.locator("main")).to_contain_text("This model has no such class")


def test_a_search_puts_the_very_name_first(show, page):
    rig = crowd(30, exact_labels=True).send(
        *events("bobcat", "c001", 9), *events("catfish", "c001", 5)
    )
    show(rig.send(*events("cat", "cat"), *events("Cat", "c001")))
    page.get_by_label("Find a class").fill("cat")
    expect(page.locator("#classes tbody th")).to_have_text(["cat", "Cat", "catfish", "bobcat"])


@pytest.mark.parametrize("where", ["#classes tbody", "#matrix tbody"])
def test_a_long_name_can_be_read_in_full(show, page, where):
    show(Rig().send(*events("x" * 150 + "-the-end", "b")))
    name = page.locator(f"{where} .name", has_text="-the-end")
    assert name.evaluate("node => node.scrollWidth <= node.clientWidth + 1")
    assert name.evaluate("node => node.scrollHeight <= node.clientHeight + 1")


def test_sums_of_weights_are_not_called_events(show, page):
    show(Rig(weight_field="w").send(*events("a", "a", w=2.5), *events("a", "b", w=40)))
    expect(page.locator("#events .value")).to_have_text("2")
    expect(page.locator("#classes thead")).to_contain_text("Supportweight of its events")
    expect(page.locator("#textbook")).to_contain_text("sums of weights")
    expect(page.get_by_role("button", name="Weights")).to_be_visible()
    page.locator("#classes").get_by_role("link", name="a", exact=True).click()
    expect(page.locator("#taken_for thead")).to_have_text("ClassWeightOf its events")
