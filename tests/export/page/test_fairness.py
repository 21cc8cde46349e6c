from playwright.sync_api import expect

from tests.export.page.streams import events, loans
from tests.rig import Rig

APPROVED = "20.0% of '<b>f' and 50.0% of 'm' are predicted as '1'."
FOUND = "Where the truth is '1', 40.0% of '<b>f' and 80.0% of 'm' are found."
LEFT_OUT = "Left out, for having under 30 events or no value: '[red]x'."


def test_each_figure_has_the_two_values_that_set_it(page, look):
    look(Rig(segment=("sex",)).send(*loans()))
    card = page.locator("#fairness-0")
    expect(card.locator("[data-title=Value]")).to_have_text(
        ["0.400", "30.0 points", *["40.0 points"] * 2]
    )
    expect(card.locator("[data-title='Set by']")).to_have_text([APPROVED] * 2 + [FOUND] * 2)
    expect(card).to_contain_text(LEFT_OUT)


def test_parity_is_shown_before_any_label_and_without_scripts(page, show, preview):
    unlabelled = (event | {"y_true": None} for event in loans())
    show(rig := Rig(segment=("sex",), allow_unlabelled=True).send(*unlabelled))
    for each in (page, preview(rig)):
        expect(each.get_by_text(APPROVED)).to_have_count(2)
        expect(each.get_by_text(LEFT_OUT)).to_be_visible()


def test_without_a_positive_class_there_is_none(page, show):
    show(Rig(segment=("sex",)).send(*events("a", "a", 40, sex="f"), *events("b", "b", 40, sex="m")))
    expect(page.locator("#segment-0")).to_be_visible()
    expect(page.get_by_text("Fairness")).to_have_count(0)
