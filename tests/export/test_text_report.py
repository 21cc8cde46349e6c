"""The verdict, fairness and costs in the table of `streameval evaluate`."""

import json
import re

from tests.export.page.streams import FRAUD, events, loans, trade_off

NOON = 1_767_268_800


def table(evaluate, rows, *flags):
    text = "".join(f"{json.dumps(row)}\n" for row in rows)
    return evaluate(text, *flags, name="a.jsonl", form="table").stdout


def test_it_opens_with_the_verdict_and_has_the_numbers_once(evaluate):
    text = table(evaluate, trade_off(), "--challenger-field", "next")
    assert text.splitlines()[:3] == [
        "challenger pay/next",
        "against pay: mixed (380 wins, 160 losses)",
        "Its accuracy is higher by 5.5 points, "
        f"but the recall of '{FRAUD}' fell from 90.0% to 10.0%.",
    ]
    assert text.count("mixed") == text.count("(LOST)") == 1
    assert re.search(r"accuracy +0.9000 +0.9550 +\+0.0550 +\+0.0\d+ to \+0.0", text)
    assert re.search(rf"recall of {FRAUD} \(LOST\) +0.9000 +0.1000 +-0.8000", text)


def test_the_recall_that_decides_comes_first_and_only_once(evaluate):
    flags = "--challenger-field", "next", "--compare-by", f"recall:{FRAUD}"
    rows = table(evaluate, trade_off(), *flags).partition(" comparison ")[2].splitlines()[2:6]
    titles = [row.strip().split("  ")[0] for row in rows]
    assert titles == [f"recall of {FRAUD} (LOST)", "accuracy", "recall of ok", "events"]


def test_fairness(evaluate):
    text = table(evaluate, loans(), "--segment", "sex")
    assert re.search(r"parity ratio +0.4000 +1 +20.0% of '<b>f' and 50.0% of 'm' are", text)
    assert re.search(r"equalized odds difference +0.4000 +0 +Where the truth is '1', 40.0%", text)
    assert "sex: Left out, for having under 30 events or no value: '[red]x'." in text


def test_only_a_model_with_scores_is_told_why_no_threshold_is_best(evaluate, tmp_path):
    (settings := tmp_path / "costs.toml").write_text("[costs]\n1 = { 0 = 100 }\n")
    rows = [*events(0, 0, p=0.1), *events(1, 0, p=0.4), *events(1, 1, p=0.9)]
    why = "There is no best threshold"
    assert why in table(evaluate, rows, "--config", settings, "--score-field", "p")
    assert why not in table(evaluate, events(0, 0) + events(1, 0), "--config", settings)


def test_it_opens_with_the_incident_in_the_users_zone_and_ends_with_what_to_do(evaluate):
    rows = [
        {
            "y_true": n % 2,
            "y_pred": (n + (n % 21 < (1 if n < 6000 else 9))) % 2,
            "ts": NOON + n // 10,
        }
        for n in range(7000)
    ]
    flags = "--baseline-events", 5000, "--time-zone", "Asia/Tokyo"
    lines = table(evaluate, rows, *flags).splitlines()
    assert lines[0] == "default: incident from 2026-01-01 21:10 JST, still going"
    assert re.match(r"ALARM +default: recall .* from 95.\d% to 5\d.\d% since 21:10 JST", lines[1])
    assert re.fullmatch(r"  streameval explain \S*a\.jsonl", lines[-1])
    assert "explain" not in table(evaluate, rows[:6000], *flags)
