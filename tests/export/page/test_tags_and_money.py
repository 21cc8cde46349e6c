from playwright.sync_api import expect

from tests.rig import Rig


def test_tags(page, look):
    events = [{"y_true": ["a", "<b>"], "y_pred": ["a"]}, {"y_true": ["a"], "y_pred": ["a"]}]
    look(Rig(multi_label=True, segment=("shop",)).send(*(event | {"shop": 1} for event in events)))
    expect(page.locator("#accuracy")).to_contain_text("Exact match50.0%")
    expect(page.locator("#hamming_loss .value")).to_have_text("0.250")
    expect(page.locator("#samples_f1 .value")).to_have_text("83.3%")
    expect(page.locator("#averages tbody tr").first).to_have_text("Micro100.0%66.7%80.0%")
    expect(page.locator("#classes tbody .name")).to_have_text(["<b>", "a"])
    expect(page.locator("#segment-0")).to_contain_text("Hamming loss")
    expect(page.locator("#matrix, #mcc, #costs, #values, #points")).to_have_count(0)


def test_money(page, look):
    rows = [(0, 0.1, 5), (0, 0.6, 7), (1, 0.35, 1200.5), (1, 0.99999, None)]
    settings = {"score_field": "p", "threshold": 0.5, "value_field": "v", "at_fpr": ("0", "0.5")}
    rig = Rig(costs={"1": {"0": 100}, "0": {"1": 5}}, **settings)
    look(rig.send(*({"y_true": truth, "p": p, "v": value} for truth, p, value in rows)))
    expect(page.locator("#cost .value")).to_have_text("105.00")
    expect(page.locator("#best_cost")).to_contain_text("5.00at the threshold 0.34")
    expect(page.locator("#values tbody tr").first).to_have_text("11,200.501,200.50100.0%7.00")
    expect(page.locator("#values")).to_contain_text("1 event had no usable value")
    points = page.locator("#points tbody tr")
    expect(points.first).to_contain_text("False positive rate up to 050.0% 0.9999899")
    expect(points.last).to_contain_text("up to 0.5100.0% 0.349")


def test_costs_on_one_side_say_why_no_threshold_is_best(page, show, preview):
    rig = Rig(costs={"1": {"0": 100}}, score_field="p", threshold=0.5)
    show(rig.send({"y_true": 0, "p": 0.1}, {"y_true": 1, "p": 0.4}, {"y_true": 1, "p": 0.9}))
    why = "There is no best threshold, since always predicting '1' would cost least"
    expect(page.locator("#costs")).to_contain_text(why)
    expect(page.locator("#best_cost")).to_have_count(0)
    expect(preview(rig).get_by_text(why)).to_be_visible()
