from datetime import UTC, datetime

import pytest

from streameval.files import opener

MOMENT = datetime(2026, 4, 25, 14, 5, tzinfo=UTC).timestamp()


def dated(*times):
    return "y_true;y_pred;date\n" + "".join(f"a;a;{time}\n" for time in times)


def starts(outcome):
    return [f"{datetime.fromtimestamp(p['start'], UTC):%b %d}" for p in outcome.model["periods"]]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-04-25T14:05:00Z", "2026-04-25 14:05", "2026-04-25T16:05:00+02:00"),
        *(" 2026-04-25 14:05:00 UTC ", "2026/4/25 14:05:00", "25/04/2026 14:05"),
        *("4/25/26 2:05 PM", "25.04.2026 14:05:00,000", "25-Apr-2026 14:05"),
        *("April 25, 2026 at 2:05pm", "Sat, 25 Apr 2026 14:05:00 GMT"),
        *("25/Apr/2026:09:05:00 -0500", f"{MOMENT:.0f}000", f"{MOMENT:.0f},0"),
    ],
)
def test_spellings(evaluate, spelling):
    assert evaluate(dated(spelling)).report["time"] == MOMENT


def test_day_or_month_first(evaluate, monkeypatch):
    monkeypatch.setattr(opener, "BLOCK", 64)
    doubtful = ["03/04/2026"] * 20
    assert (
        "'03/04/2026', could have the day or the month first" in evaluate(dated(*doubtful)).stderr
    )
    assert starts(evaluate(dated(*doubtful, "25/04/2026"), "--every", "1d")) == ["Apr 03", "Apr 25"]
    assert starts(evaluate(dated(*doubtful, "04/25/2026"), "--every", "1d")) == ["Mar 04", "Apr 25"]
    told = evaluate(dated(*doubtful), "--every", "1d", "--date-order", "month-first")
    assert (starts(told), told.all["events"]) == (["Mar 04"], 20)
    assert starts(evaluate(dated("03.04.2026"), "--every", "1d")) == ["Apr 03"]


def test_bad_and_missing_times(evaluate):
    outcome = evaluate(
        dated("", "2026-01-01", "soon", "2026-01-03", "", "9999-01-01"), "--every", "1d"
    )
    assert [period["events"] for period in outcome.model["periods"]] == [2, 2]
    assert outcome.rejects == [(4, "invalid_time"), (7, "future_time")]
    assert "'soon' is not" in outcome.stderr


def test_rows_without_times_are_refused_unless_their_place_tells(evaluate):
    days = [f"2026-01-{day:02}" for day in range(1, 21)]
    gaps = [time for day in days for time in ("", day)]
    assert evaluate(dated(*gaps)).all["events"] == 40
    for content in dated(*gaps[::-1]), dated(*days, *[""] * 20):
        refused = evaluate(content)
        assert (refused.code, "20 rows have no time" in refused.stderr) == (2, True)
        for mend in ["--no-times"], refused.stderr.split()[-2:]:
            assert evaluate(content, *mend).all["events"] == 40


def test_a_column_that_is_no_time(evaluate):
    assert "--no-times" in evaluate(dated("0.03", "0.05")).stderr
    assert evaluate(dated("Monday", "03/04/2026"), "--no-times").all["events"] == 2


def test_without_times_event_numbers_stand_for_them(evaluate):
    content = "true,pred\n" + "a,a\n" * 5 + "a,b\n" * 2
    model = evaluate(content, "--window", "5m", "--window", "3", "--every", "5").model
    assert {name: window["events"] for name, window in model["windows"].items()} == {
        "last_3": 3,
        "all": 7,
    }
    assert [(p["start"], p["end"], p["accuracy"]) for p in model["periods"]] == [
        (1, 5, 1),
        (6, 7, 0),
    ]
    assert "--every 1h needs times" in evaluate(content, "--every", "1h").stderr


def test_retirement_keeps_the_periods(evaluate):
    rows = "".join(f"a,{'a' if n else 'junk'},{1_767_225_600 + 600 * n}\n" for n in range(12))
    outcome = evaluate("true,pred,time\n" + rows, "--retire-after", "30m", "--every", "1h")
    assert outcome.all["classes"] == ["a", "__other__"]
    assert [period["events"] for period in outcome.model["periods"]] == [6, 6]


def test_retirement_needs_times(evaluate):
    outcome = evaluate("true,pred\na,a\n", "--retire-after", "30m")
    assert (outcome.code, "--retire-after needs times" in outcome.stderr) == (2, True)
