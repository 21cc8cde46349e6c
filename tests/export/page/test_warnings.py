from playwright.sync_api import expect

from tests.rig import Rig


def test_the_reason_stands_in_place_of_withheld_numbers_with_its_labels_as_text(page, serve):
    serve(Rig().send(*({"y_true": label, "y_pred": f"<b>{label}"} for label in "ab" * 20)))
    expect(page.locator("#withheld code")).to_have_text("disjoint_classes")
    expect(page.locator("#withheld")).to_contain_text("'<b>a'")
    expect(page.locator("#withheld")).to_contain_text("this window has 40 events")
    expect(page.locator("#accuracy")).to_have_count(0)
    expect(page).to_have_title("Misread: events · streameval")


def test_a_misread_score_leaves_the_accuracy(page, serve):
    events = [{"y_true": label, "y_pred": label, "s": 0.8 - 0.6 * label} for label in [0, 1] * 50]
    serve(Rig(score_field="s").send(*events))
    expect(page.locator("#withheld code")).to_have_text("score_disagrees")
    expect(page.locator("#accuracy")).to_be_visible()


def test_a_warning_stands_beside_the_numbers(page, look):
    events = [{"y_true": "a", "y_pred": label} for label in "abc"]
    look(Rig(max_classes=2).send(*events))
    expect(page.locator("#warnings code")).to_have_text("classes_folded")
    expect(page.locator("#accuracy")).to_be_visible()


def test_without_any_there_is_no_notice(page, show):
    show(Rig().send({"y_true": "a", "y_pred": "a"}))
    expect(page.locator("#accuracy")).to_be_visible()
    expect(page.locator("#warnings, #withheld")).to_have_count(0)
