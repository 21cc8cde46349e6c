"""What the service counts of a file that was sent equals what `evaluate` makes of that file."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streameval.kafka.protocol import UNANSWERED
from tests.fake_kafka import FakeKafka
from tests.files.test_writers import workbook
from tests.services.program import call


@pytest.fixture
def send(save, monkeypatch):
    """Runs the command on a file's content. The result has the `keys` and `values` written."""

    def run(content, *flags, name="events.csv", answer=lambda _number: None, stdin=None):
        kafka, keys, values = FakeKafka(), [], []

        def write(messages):
            first = len(values)
            keys.extend(key for key, _ in messages)
            values.extend(value for _, value in messages)
            return list(map(answer, range(first, len(values))))

        kafka.writer = lambda *_: SimpleNamespace(write=write, close=lambda: None)
        monkeypatch.setattr("streameval.cli.send.make_client", lambda _: kafka)
        file = "-" if stdin else save(content, name)
        done = call("send", file, "--brokers", "b:1", "--topic", "t", *flags, input=stdin)
        done.keys, done.values, done.events = keys, values, list(map(json.loads, values))
        return done

    return run


@pytest.fixture
def counted(monkeypatch):
    """Gives the report of `evaluate` on a topic, which it decodes as the service does."""

    def run(values, *flags):
        kafka = FakeKafka()
        kafka.write("t", values)
        monkeypatch.setattr("streameval.runtime.wiring.choose_client", lambda *_: kafka)
        where = "--brokers", "b:1", "--topic", "t", "--since", "0", "--model", "default"
        done = call("evaluate", *where, "--format", "json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


BERLIN = ("--time-zone", "Europe/Berlin")
LABELS = {"y_true": ["a", "b", "a"], "y_pred": ["a", "b", "b"]}
LOCAL = list(map(datetime.fromisoformat, ("2025-04-03 23:30", "2025-04-25 00:30", "2025-12-01")))
DATES = "y_true,y_pred,date\na,a,03/04/2025 23:30\nb,b,\na,b,25/04/2025 00:30\nb,a,1 May 2025\n"
FILES = {
    "codes.csv": ("Title\n\ny_true,y_pred,note\n007,7,\n7,7.0,x\n1e3,1000,\n007,,\n", ()),
    "dates.csv": (DATES, ()),
    "zone.csv": (DATES, BERLIN),
    "iso.csv": ("y_true,y_pred,ts\na,a,2025-04-03 23:30\nb,a,2025-04-04 00:30\n", BERLIN),
    "clock.tsv": ("y_true\ty_pred\tdate\ttime\na\ta\t25.04.2025\t9:05\nb\ta\t3.5.2025\t\n", BERLIN),
    "serial.csv": ("y_true,y_pred,date\na,a,45772.99\nb,a,45773.01\n", BERLIN),
    "compact.csv": ("y_true,y_pred,date\na,a,20250425\nb,a,20250427\n", ()),
    "commas.csv": (
        "y_true;y_pred;s;w\n1,0;1;0,9;1.000\n0;1;0,6;2,5\n0;0;0,25;1\n1;0;;1\n",
        ("--score-field", "s", "--weight-field", "w"),
    ),
    "guessed.csv": ("y_true;y_pred;p_a;p_b\na;a;0,9;0,1\nb;a;0,6;0,4\nb;b;0,2;0,8\n", ()),
    "classes.csv": ("y_true;s_a;s_b\na;0,9;0,1\nb;0,6;0,4\n", ("--score-field", "s_{class}")),
    "tags.csv": ('y_true,y_pred,id\n"a,b",a,1\n,b,2\n"[""a""]",,3\n', ("--multi-label",)),
    "dates.xlsx": (
        workbook(data=[[*LABELS, "time"], *zip(*LABELS.values(), LOCAL, strict=True)]),
        BERLIN,
    ),
    "local.parquet": (as_parquet(**LABELS, ts=LOCAL), BERLIN),
    "utc.parquet": (as_parquet(**LABELS, ts=pa.array(LOCAL, pa.timestamp("ns", "UTC"))), BERLIN),
    "days.parquet": (as_parquet(**LABELS, date=[each.date() for each in LOCAL]), BERLIN),
    "types.parquet": (
        as_parquet(
            y_true=[Decimal("1.00"), Decimal("0.00"), Decimal("1.00")],
            s=np.array([0.7, 0.2, 0.69], np.float32),
            w=[Decimal("0.1"), Decimal("2.5"), Decimal("1.0")],
        ),
        ("--score-field", "s", "--weight-field", "w", "--threshold", "0.7"),
    ),
    "lists.parquet": (
        as_parquet(y_true=[["a", "b"], []], y_pred=[["a"], ["b"]]),
        ("--multi-label",),
    ),
    "nested.jsonl": (
        lines(*({"y_true": 1, "y_pred": n % 2, "at": {"day": f"{n}/04/2025"}} for n in (3, 24))),
        ("--time-field", "at.day", *BERLIN),
    ),
    "gaps.jsonl": (lines({"y_true": 1, "y_pred": 1, "ts": 1.7e9}, {"y_true": 1, "y_pred": 0}), ()),
    "batches.jsonl": (lines(LABELS | {"ts": [1.7e9, 1.71e9, 1.72e9]}), ()),
    "table.json": (json.dumps({"columns": list(LABELS), "data": [[1, 1], [0, 1]]}), ()),
    "packed.csv.gz": (gzip.compress(DATES.encode("utf-16")), ()),
}


@pytest.mark.parametrize("name", FILES)
def test_the_topic_is_counted_as_the_file(send, evaluate, counted, name):
    content, flags = FILES[name]
    done = send(content, *flags, name=name)
    assert done.returncode == 0, done.stderr
    has_times = {"date", "time", "ts", "at"} & done.events[0].keys()
    flags = (*flags, "--every", "1d") if has_times else flags
    (found,), expected = (
        counted(done.values, *flags)["models"].values(),
        evaluate(content, *flags, name=name).model,
    )
    assert found["windows"]["all"] == expected["windows"]["all"]
    if has_times:
        assert found["periods"] == expected["periods"]


def test_local_times_stay_local_unless_the_zone_is_given(send):
    text = "id,label,date\n1,a,25/04/2025\n2,a,25/04/2025 10:00 UTC\n3,a,2025-04-25 11:00\n"
    times = ["2025-04-25T00:00:00", "2025-04-25T10:00:00+00:00", "2025-04-25 11:00"]
    assert [event["date"] for event in send(text).events] == times
    times = [f"2025-04-25T{hour}:00:00+02:00" for hour in ("00", "12", "11")]
    assert [event["date"] for event in send(text, *BERLIN).events] == times
    assert send(text, "--no-times").events[0]["date"] == "25/04/2025"


def test_every_column_is_sent_and_ids_keep_their_digits(send):
    done = send(f'Labels\nID,label,note\n007,a,"x, ü"\n{2**63},b,\n7.0,a,1e3\n,b,NaN\n')
    assert done.keys == [b"007", b"9223372036854775808", b"7", None]
    assert done.events[0] == {"ID": "007", "label": "a", "note": "x, ü"}
    assert [event["note"] for event in done.events[1:]] == ["", "1e3", "NaN"]
    assert done.stdout == "rows that topic t took: 4; of them without an id for a key: 1\n"


def test_the_types_of_parquet_become_strict_json(send):
    columns = {
        "id": pa.array([2**63 + 1], pa.uint64()),
        "nan": [float("nan")],
        "amount": [Decimal("12345678901234567890.10")],
        "more": [{"scores": [0.5, float("nan")], "day": date(2025, 4, 3), "bytes": b"\xff"}],
        "seen": pa.array([1_743_638_400 * 10**9 + 1], pa.timestamp("ns", "UTC")),
    }
    done = send(as_parquet(label=[True], **columns))
    assert done.keys == [b"9223372036854775809"]
    assert done.events[0] == {
        "label": True,
        "id": 2**63 + 1,
        "nan": None,
        "amount": "12345678901234567890.10",
        "more": {"scores": [0.5, None], "day": "2025-04-03", "bytes": "\udcff"},
        "seen": "2025-04-03T00:00:00+00:00",
    }


def test_json_is_sent_as_it_is_written(send):
    text = b'{"key": {"n": 18446744073709551617}, "label": 1.10}'
    done = send(None, "--id-field", "key.n", stdin=b"[" + text + b"]")
    assert (done.keys, done.values) == ([b"18446744073709551617"], [text])


def test_a_table_needs_no_field_that_is_known(send):
    text = "Export\nrequest;outcome;seen\nr1;ok;25/04/2025\n"
    assert send(text).events == [{"request": "r1", "outcome": "ok", "seen": "25/04/2025"}]
    done = send(text, "--labels-id-field", "request", "--labels-time-field", "seen")
    assert (done.keys, done.events[0]["seen"]) == ([b"r1"], "2025-04-25T00:00:00")
    assert send("r1,a\n", "--header", "no", "--id-field", "0").events == [{"0": "r1", "1": "a"}]


@pytest.mark.parametrize(
    ("content", "flags", "error"),
    [
        ("id,label\n1,a\n", ("--id-field", "key"), "check --id-field 'key'"),
        ("id,label,date\n1,a,03/04/2025\n", (), "add --date-order"),
        ("id,label,ts\n1,a,45772\n", (), "day numbers, or seconds"),
        ("1,0\n2,1\n3,0\n", (), "--header no"),
        ("id,label\n", (), "there are no rows"),
        ("", (), "it is empty"),
    ],
)
def test_a_file_in_doubt_is_not_sent(send, content, flags, error):
    done = send(content, *flags)
    assert (done.returncode, done.values) == (2, [])
    assert error in done.stderr


def test_bad_rows_are_named_and_the_others_sent(send):
    done = send("id,label,ts\n1,a,1.7e9\n2,a\n3,a,soon\n4,b,1.7e9\n5,b,-4\n")
    assert (done.returncode, done.keys) == (2, [b"1", b"4"])
    assert done.stdout == "rows that topic t took: 2; bad rows, not sent: 3\n"
    assert "events.csv line 3: the row has 2 fields" in done.stderr
    assert "events.csv line 4: 'soon' is no time" in done.stderr
    done = send(lines({"id": 1}, 7, {"id": 2, "text": "x" * 2**20}) + "{oops\n", name="a.jsonl")
    assert (done.returncode, done.keys, done.stderr.count("jsonl line")) == (2, [b"1"], 3)


def test_it_stops_at_the_batch_that_fails_and_tells_what_is_in_doubt(send):
    text = "id,label\n" + "".join(f"{number},a\n" for number in range(11_000))
    done = send(text, answer=lambda number: UNANSWERED if number >= 9000 else None)
    assert (done.returncode, len(done.values)) == (1, 10_000)
    assert done.stdout.startswith("rows that topic t took: 9,000; not acknowledged")
    assert done.stdout.endswith(": 1,000\n")
    assert "stopped at line 9002" in done.stderr
