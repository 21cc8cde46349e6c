from playwright.sync_api import expect

from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction


def test_predictions_show_before_any_label(page, show):
    rig = JoinRig().send(*(prediction(n, "<b>"[: 1 + 2 * (n > 0)], ts=NOW - 30) for n in range(4)))
    show(rig)
    expect(page.locator("#predicted tbody tr").first).to_contain_text("<b>375.0%")
    show(rig.label(label(0, "<")))
    page.reload()
    expect(page.locator("#join")).to_contain_text("25.0%")
