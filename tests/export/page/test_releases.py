from playwright.sync_api import expect

from tests.releases.test_comparisons import EVENTS, canary
from tests.rig import Rig


def test_a_report_shows_the_two_side_by_side(page, show):
    rig = Rig(challenger_field="next").send(*EVENTS)
    show(rig, "#model=pets")
    card, sides = (
        page.locator("#comparison-0"),
        (rig.report(n).accuracy for n in ("pets", "pets/next")),
    )
    expect(card.locator(".card-head")).to_have_text("pets/next against petsWorse")
    expect(card.locator("tbody tr").nth(1)).to_contain_text("Accuracy{:.3f}{:.3f}".format(*sides))
    expect(card.locator("tbody tr").nth(2)).to_contain_text("Recall of fox")
    card.get_by_role("link", name="pets/next").click()
    expect(page.get_by_label("Model", exact=True)).to_have_value("pets/next")


def test_the_page_lists_the_versions(page, serve):
    events = [event | {"model": "<b>"} for event in canary(EVENTS)]
    serve(Rig(version_field="v", champion="1").send(*events), "#model=<b>@1")
    expect(page.locator("#versions tbody tr")).to_have_count(2)
    expect(page.locator("#versions")).to_contain_text("<b>@2Serving")
    expect(page.locator("#comparison-0")).to_contain_text("On different events")
