from playwright.sync_api import expect

from tests.rig import Rig


def test_scores_and_segments(page, show):
    rows = [(0, 0.1, "eu"), (0, 0.6, "<i>"), (1, 0.35, "<i>"), (1, 0.8, "eu")] * 5
    rig = Rig(score_field="p", threshold=0.5, segment=("region",))
    show(rig.send(*({"y_true": t, "p": p, "region": region} for t, p, region in rows)))
    expect(page.locator("#roc_auc .value")).to_have_text("0.750")
    expect(page.locator("#estimated_accuracy")).to_have_count(0)
    expect(page.locator("#segment-0 tbody .name")).to_have_text(["<i>", "eu"])
    for curve in ("roc", "precision-recall", "reliability"):
        expect(page.locator(f"#{curve} svg")).to_be_visible()


def test_margins_have_their_auc_but_no_metric_of_probabilities(page, show):
    rows = [(0, 0, -3), (0, 1, 2), (1, 0, -1), (1, 1, 4)] * 5
    events = ({"y_true": truth, "y_pred": said, "p": p} for truth, said, p in rows)
    file = show(Rig(score_field="p").send(*events))
    expect(page.locator("#roc_auc .value")).to_have_text("0.750")
    expect(page.locator("#roc svg")).to_be_visible()
    expect(page.locator("#log_loss, #estimated_accuracy, #reliability")).to_have_count(0)
    assert 'ROC AUC</td><td class="number">0.750' in file.read_text()


def rare_positives():
    """Three regions with 1% positives. `deaf` finds none of them, and is the most accurate."""
    events = []
    for region, alarms, score in (("noisy", 6, 0.9), ("deaf", 0, 0.3), ("upside", 2, 0.01)):
        scores = [(1, score)] * 2 + [(0, 0.6)] * alarms + [(0, 0.1)] * (198 - alarms)
        events += [{"y_true": truth, "p": p, "region": region} for truth, p in scores]
    return Rig(score_field="p", threshold=0.5, segment=("region",)).send(*events)


def test_segments_sort_by_any_metric(page, look):
    look(rare_positives(), "#window=all")
    values, picker = page.locator("#segment-0 tbody .name"), page.get_by_label("Worst by")
    expect(picker).to_have_value("balanced_accuracy")
    expect(values).to_have_text(["upside", "deaf", "noisy"])
    picker.select_option("accuracy")
    expect(values).to_have_text(["noisy", "upside", "deaf"])
    page.locator("#segment-0").get_by_role("button", name="ROC AUC").click()
    expect(values.first).to_have_text("upside")
    expect(page.locator("#segment-0 tbody tr").first).to_contain_text("0.000")
    picker.select_option(label="FPR of 1")
    expect(values).to_have_text(["noisy", "upside", "deaf"])


def test_a_rolling_window_tells_where_the_auc_by_segment_is(page, serve):
    serve(rare_positives(), "#window=5m")
    page.locator("#segment-0").get_by_role("link", name="for all events").click()
    expect(page.locator("#segment-0 thead")).to_contain_text("ROC AUC")


def separable():
    rows = [(1, 0.99999), (1, 0.9), (1, 0.8), (0, 0.6), (0, 0.1)]
    return Rig(score_field="p", threshold=0.5).send(*({"y_true": t, "p": p} for t, p in rows))


def test_a_curve_has_a_key_and_the_keyboard_reaches_each_point(page, show):
    show(separable())
    expect(page.locator("#roc .legend li")).to_have_text(["Recall", "Chance"])
    page.locator("#roc .plot").press("Home")
    for rate, recall in [(0, 1 / 3), (0, 2 / 3), (0, 1), (0.5, 1), (1, 1)]:
        page.keyboard.press("ArrowRight")
        expect(page.locator(".readout")).to_contain_text(f"rate {rate:.1%}Recall {recall:.1%}")


def test_the_pointer_reads_a_curve_and_a_threshold_near_1_keeps_its_digits(page, show):
    show(separable())
    plot = page.locator("#roc .plot")
    plot.hover(position={"x": 1, "y": plot.bounding_box()["height"] * 2 / 3})
    expect(page.locator(".readout")).to_contain_text("Recall 33.3%")
    expect(page.locator(".readout")).to_contain_text("At the threshold 0.9999")
