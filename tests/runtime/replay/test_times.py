"""Time ranges, periods and time zones of files, on simulated events."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import metrics

HOURS = "ts,y_true,y_pred\n" + "".join(f"2025-03-01T0{n}:00Z,a,{'ab'[n % 2]}\n" for n in range(6))


@pytest.mark.parametrize(
    ("flags", "events"),
    [
        (["--since", "2025-03-01T02:00"], 4),
        (["--until", "2025-03-01T02:00"], 2),
        (["--since", "2025-03-01T01:00", "--until", "2025-03-01T04:00"], 3),
        (["--until", "2025-03-01T02:00", "--time-zone", "Europe/Berlin"], 1),
    ],
)
def test_a_range_of_a_file(evaluate, flags, events):
    header, *rows = HOURS.splitlines(keepends=True)
    assert evaluate(HOURS, *flags).all["events"] == events
    assert evaluate("", *flags, stdin=header + "".join(rows[::-1])).all["events"] == events


def test_windows_end_with_the_range(evaluate):
    outcome = evaluate(HOURS, "--until", "2025-03-01T03:00", "--window", "1h", "--window", "5m")
    assert [outcome.model["windows"][name]["events"] for name in ("1h", "5m")] == [1, 0]
    assert outcome.report["stretch"] == {"since": 0, "until": 1740798000}


def test_only_the_rejects_of_the_range_count(evaluate):
    def line(hour, truth="a"):
        return json.dumps({"ts": f"2025-03-01T0{hour}:00Z", "y_true": truth, "y_pred": "a"})

    bad_time = line(0).replace("2025", "when")
    text = [line(0), "{", line(1, None), line(2), "{", bad_time, line(3, None), line(4), bad_time]
    flags = "--since", "2025-03-01T02:00", "--until", "2025-03-01T04:00", "--max-rejected", 1
    outcome = evaluate("\n".join(text), *flags, name="events.jsonl")
    assert outcome.rejects == [(5, "malformed"), (6, "invalid_time"), (7, "missing_field")]


@pytest.mark.parametrize("is_joined", [False, True])
def test_an_empty_range_and_a_file_without_times_are_refused(evaluate, save, is_joined):
    join = ["--labels", save("id,label\n1,a\n", "labels.csv")] if is_joined else []
    text = "id,y_true,y_pred,ts\n1,a,a,2025-03-01\n2,a,a,2025-03-05\n"
    for flag, day in ("--since", "2025-04-01"), ("--until", "2025-02-01"):
        outcome = evaluate(text, flag, day, *join)
        assert outcome.code == 2
        assert "the times go from 2025-03-01T00:00:00Z to 2025-03-05T00:00:00Z" in outcome.stderr
    untimed = evaluate("id,y_true,y_pred\n1,a,a\n", "--since", "2d", *join)
    assert (untimed.code, "need times, and the rows have none" in untimed.stderr) == (2, True)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kolkata", "Australia/Lord_Howe"])
@pytest.mark.parametrize(("every", "rule"), [("1d", "D"), ("1w", "W-MON"), ("1mo", "MS")])
def test_periods_are_those_of_pandas(evaluate, zone, every, rule):
    random = np.random.default_rng(0)
    times = pd.date_range("2025-03-24", "2025-04-12", freq="20min", tz="UTC").tz_convert(zone)
    frame = pd.DataFrame(random.integers(0, 2, (len(times), 2)), times, ["y_true", "y_pred"])
    outcome = evaluate(frame.to_csv(index_label="ts"), "--every", every, "--time-zone", zone)
    expected = [
        (
            start.timestamp(),
            metrics.confusion_matrix(part.y_true, part.y_pred, labels=[0, 1]).tolist(),
        )
        for start, part in frame.resample(rule, closed="left", label="left")
    ]
    assert [(each["start"], each["confusion"]) for each in outcome.model["periods"]] == expected


def test_the_table_and_the_csv_have_the_zones_dates(evaluate):
    flags = "--every", "1mo", "--time-zone", "Europe/Berlin"
    rows = csv.DictReader(io.StringIO(evaluate(HOURS, *flags, form="csv").stdout))
    edges = {(row["start"], row["end"]) for row in rows if row["window"] == "period"}
    assert edges == {("2025-03-01T00:00:00+01:00", "2025-04-01T00:00:00+02:00")}
    assert "\n 2025-03-01  " in evaluate(HOURS, *flags, form="table").stdout


#: Berlin's clocks skip the second of these times, and show the fourth twice.
LOCAL = pd.to_datetime(
    ["2025-01-15 12:00", "2025-03-30 02:30", "2025-07-15 00:00", "2025-10-26 02:30"]
)
INSTANTS = pd.to_datetime(
    ["2025-01-15 11:00", "2025-03-30 01:30", "2025-07-14 22:00", "2025-10-26 00:30"]
)


def as_csv(times, name="ts"):
    return pd.DataFrame({name: times, "y_true": 1, "y_pred": 1}).to_csv(index=False)


def as_json(times):
    return "\n".join(json.dumps({"ts": time, "y_true": 1, "y_pred": 1}) for time in times)


def as_connect(times):
    field = {"field": "ts", "type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}
    schema = {"type": "struct", "fields": [field]}
    rows = ({"ts": 1000 * int(time.timestamp()), "y_true": 1, "y_pred": 1} for time in times)
    return "\n".join(json.dumps({"schema": schema, "payload": row}) for row in rows)


def as_parquet(times, **options):
    file = io.BytesIO()
    table = pa.table({"ts": times, "y_true": [1] * 4, "y_pred": [1] * 4})
    parquet.write_table(table, file, **options)
    return file.getvalue()


def as_spreadsheet(times):
    file = io.BytesIO()
    pd.DataFrame({"ts": times, "y_true": 1, "y_pred": 1}).to_excel(file, index=False)
    return file.getvalue()


FILES = {
    "csv": lambda: as_csv(LOCAL),
    "csv with Z": lambda: as_csv(INSTANTS.strftime("%FT%TZ")),
    "csv with UTC": lambda: as_csv(INSTANTS.strftime("%F %T UTC")),
    "dots": lambda: as_csv(LOCAL.strftime("%d.%m.%Y %H:%M")),
    "mail": lambda: as_csv(INSTANTS.strftime("%a, %d %b %Y %T GMT")),
    "compact": lambda: as_csv(LOCAL.strftime("%Y%m%d%H%M")),
    "day numbers": lambda: as_csv(
        (LOCAL - pd.Timestamp(1899, 12, 30)) / pd.Timedelta("1D"), "date"
    ),
    "epoch": lambda: as_csv([time.timestamp() for time in INSTANTS]),
    "json": lambda: as_json(map(str, LOCAL)),
    "mixed json": lambda: as_json([*map(str, LOCAL[:2]), "2025-07-15", f"{INSTANTS[3]}Z"]),
    "kafka connect": lambda: as_connect(INSTANTS),
    "parquet": lambda: as_parquet(LOCAL),
    "parquet with a zone": lambda: as_parquet(INSTANTS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "parquet of Spark": lambda: as_parquet(INSTANTS, use_deprecated_int96_timestamps=True),
    "spreadsheet": lambda: as_spreadsheet(LOCAL),
}


@pytest.mark.parametrize("kind", FILES)
def test_times_without_a_zone_are_in_the_time_zone(evaluate, kind):
    outcome = evaluate(
        FILES[kind](), "--every", "1m", "--time-zone", "Europe/Berlin", name="events"
    )
    starts = [period["start"] for period in outcome.model["periods"]]
    assert starts == [time.timestamp() for time in INSTANTS]
