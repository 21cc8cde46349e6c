"""Verdicts: at the top of a page or a report, in the tables of models and versions, and in full."""

import re

from playwright.sync_api import expect
from sklearn.metrics import recall_score

from tests.export.page.streams import FRAUD, trade_off
from tests.export.page.test_report import PAPER
from tests.releases.test_comparisons import EVENTS, canary
from tests.rig import Rig

CLIPPED = "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).length"


def shadow(**settings):
    return Rig(challenger_field="next", **settings).send(*trade_off())


def recalls():
    truths = [event["y_true"] for event in trade_off()]
    for key in ("y_pred", "next"):
        predictions = [event[key] for event in trade_off()]
        yield recall_score(truths, predictions, labels=[FRAUD], average="macro")


def test_a_report_shows_the_two_side_by_side(page, show):
    rig = Rig(challenger_field="next").send(*EVENTS)
    show(rig, "#model=pets")
    card, sides = (
        page.locator("#comparison-0"),
        (rig.report(n).accuracy for n in ("pets", "pets/next")),
    )
    expect(page.locator("main > :first-child h2")).to_have_text("Worse: pets/next against pets")
    expect(card.locator(".card-head")).to_have_text("pets/next against pets")
    expect(card.locator("tbody tr").nth(0)).to_contain_text("Accuracy{:.1%}{:.1%}".format(*sides))
    expect(card.locator("tbody tr").nth(1)).to_contain_text("Recall of fox lost")
    card.get_by_role("link", name="pets/next").click()
    expect(page.get_by_label("Model", exact=True)).to_have_value("pets/next")


def test_the_fleet_and_both_models_open_with_the_verdict(page, look):
    look(rig := shadow())
    reason = rig.snapshot().models["pay/next"].comparison.reason
    expect(page.locator("#fleet tbody tr:first-child .badge.bad")).to_have_text("verdict: mixed")
    for model in ("", "pay", "pay/next"):
        page.get_by_label("Model", exact=True).select_option(model)
        expect(page.locator("#comparison-0")).to_have_count(1 if model else 0)
        opening = page.locator("main > :first-child")
        expect(opening).to_have_text(f"Mixed: pay/next against pay{reason}")
        expect(page.get_by_text(reason)).to_have_count(1)
    lost = page.locator("#comparison-0 tr", has=page.locator(".badge.bad"))
    expect(lost).to_contain_text("Recall of {} lost{:.1%}{:.1%}".format(FRAUD, *recalls()))
    expect(page.locator("img")).to_have_count(0)


def test_a_cost_is_an_amount_and_comes_first(page, show):
    show(shadow(costs={FRAUD: {"ok": 100}, "ok": {FRAUD: 1}}), "#model=pay/next")
    cells = page.locator("#comparison-0 tbody tr").first.locator("td")
    # (20 * 100 + 380) / 4000, and 180 * 100 / 4000.
    texts = [
        "Cost per event (lower is better)",
        "0.595",
        "4.50",
        re.compile(r"^\+3\.9\d\+.* to \+"),
    ]
    expect(cells).to_have_text(texts)


def test_the_page_lists_the_versions(page, serve):
    events = [event | {"model": "<b>"} for event in canary(EVENTS)]
    serve(rig := Rig(version_field="v", champion="1").send(*events), "#model=<b>@1")
    result = rig.snapshot().models["<b>@2"].comparison
    expect(page.locator("#versions tbody tr")).to_have_count(2)
    expect(page.locator("#versions")).to_contain_text("<b>@1ServingChampion")
    expect(page.locator("#versions")).to_contain_text(f"<b>@2ServingWorse{result.reason}fox lost")
    expect(page.locator("#comparison-0")).to_contain_text("On different events")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator(":is(#versions, #comparison-0) .scroller").evaluate_all(CLIPPED) == 0


def test_an_unknown_champion_is_an_error_in_place_of_the_verdict(page, serve, preview):
    serve(rig := Rig(version_field="v", champion="<i>").send(*canary(EVENTS[:400])))
    text = re.compile("^Error: no verdict.*--champion '<i>' names no model")
    for model in ("", "pets@1", "pets@2"):
        page.get_by_label("Model", exact=True).select_option(model)
        expect(page.locator("#versions")).to_have_count(1 if model else 0)
        expect(page.locator("main > :first-child .notice.bad")).to_have_text(text)
        expect(page.locator("#warnings")).to_have_count(0)
    expect(preview(rig).locator(".notice.bad")).to_have_text(text)


def test_without_scripts_and_in_print_each_is_said_once(preview, show, page):
    page.set_viewport_size({"width": PAPER, "height": 1000})
    page.emulate_media(media="print")
    show(rig := shadow())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".scroller").evaluate_all(CLIPPED) == 0
    reason = rig.snapshot().models["pay/next"].comparison.reason
    for each in (page, preview(rig)):
        expect(each.locator(".notice").first).to_have_text(f"Mixed: pay/next against pay{reason}")
        expect(each.get_by_text(reason)).to_have_count(1)
        lost = each.locator("tr", has=each.locator(".badge", has_text="lost"))
        expect(lost).to_contain_text("Recall of {} lost{:.1%}{:.1%}".format(FRAUD, *recalls()))
        expect(each.locator("img")).to_have_count(0)
