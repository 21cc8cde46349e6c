"""JSON, Parquet and standard input give what the same table gives as CSV."""

import gzip
import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from streameval.events.raw import Field
from streameval.files import opener
from streameval.files.cells import as_numpy, from_typed

TABLE = pd.DataFrame(
    {
        "y_true": pd.Categorical(["a", "b", None, "007"] * 5, ["unused", "007", "a", "b"]),
        "y_pred": ["a", "a", "b", "007"] * 5,
        "time": pd.date_range("2026-01-01", periods=20, freq="7min", tz="Europe/Paris"),
    }
)
RECORDS = {"orient": "records", "date_format": "iso"}
FILES = {
    "a.tsv": TABLE.to_csv(sep="\t").encode(),
    "a.jsonl": TABLE.to_json(lines=True, **RECORDS).encode(),
    "a.json": TABLE.to_json(**RECORDS).encode(),
    "pretty.json": TABLE.to_json(indent=2, **RECORDS).encode("utf-16"),
    "jq.json": "\n".join(
        json.dumps(row, indent=1) for row in json.loads(TABLE.to_json(**RECORDS))
    ).encode(),
    "a.parquet": TABLE.to_parquet(row_group_size=7),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("packed", [False, True])
def test_each_format(evaluate, monkeypatch, name, packed):
    expected = evaluate(TABLE.to_csv()).model
    assert (expected["windows"]["all"]["events"], expected["windows"]["1h"]["events"]) == (15, 7)
    monkeypatch.setattr(opener, "BLOCK", 150)
    content = gzip.compress(FILES[name]) if packed else FILES[name]
    outcome = evaluate(content, name=name + ".gz" * packed)
    assert (outcome.model, outcome.report["rejected"]) == (expected, {"missing_field": 5})
    assert evaluate("", stdin=content).model == expected


def test_parquet_types_and_paths(evaluate):
    table = pd.DataFrame(
        {"y_true": [True, False, None], "out": [{"top": 1.0}, {"top": 1.0}, {"top": 0.0}]}
    )
    outcome = evaluate(table.to_parquet(), "--prediction-field", "out.top", name="a.parquet")
    assert (outcome.all["confusion"], outcome.rejects) == ([[0, 1], [0, 1]], [(3, "missing_field")])


def test_parquet_keeps_a_floats_width_and_gives_plain_containers():
    floats = pa.array([0.7, None], pa.float32())
    for column, keys in (floats, ()), (pa.StructArray.from_arrays([floats], ["p"]), ("p",)):
        values = from_typed(Field.SCORE, column, keys)
        assert values.dtype == np.float32
        np.testing.assert_array_equal(values, np.float32([0.7, np.nan]))
    maps = pa.array([[("a", 0.5)], None], pa.map_(pa.string(), pa.float64()))
    assert from_typed(Field.SCORE, maps, ()) == [{"a": 0.5}, None]
    for rows in [[0.5, 0.5], None], [{"size": 2, "values": [0.5]}, None]:
        assert from_typed(Field.SCORE, pa.array(rows), ()) == rows


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint64(), pa.float32(), pa.timestamp("ms"), pa.timestamp("ns", "CET")]
)
def test_numbers_are_converted_as_arrow_converts_them(kind):
    column = pa.array([None, 1, 2, 3], kind)
    for part in column, column[1:], column[2:3], column[4:]:
        np.testing.assert_array_equal(as_numpy(part), part.to_numpy(False), strict=True)


def test_a_flipped_bit_in_a_parquet_page(evaluate):
    table = pd.DataFrame({"y_true": ["cat", "dog"], "y_pred": ["cat", "dog"]})
    data = table.to_parquet(compression=None, write_page_checksum=True)
    assert evaluate(data).all["accuracy"] == 1
    refused = evaluate(data.replace(b"cat", b"bat", 1))
    assert (refused.code, "damaged" in refused.stderr, "CRC" in refused.stderr) == (2, True, True)


@pytest.mark.parametrize("error", [pa.ArrowMemoryError("malloc"), OSError("std::bad_alloc")])
def test_parquet_that_is_too_large_is_not_called_damaged(evaluate, monkeypatch, error):
    monkeypatch.setattr(parquet.ParquetFile, "iter_batches", Mock(side_effect=error))
    assert "too little memory to read it" in evaluate(FILES["a.parquet"]).stderr


def test_a_huge_line_is_given_no_false_size(evaluate):
    good = '{"y_true": 1, "y_pred": 1}\n'
    done = evaluate(f'{good}{{"text": "{"x" * 5_000_000}"}}\n{good}', name="a.jsonl")
    assert (done.all["events"], done.rejects) == (2, [(2, "too_large")])
    assert "the row is over the limit of 1 MiB" in done.stderr


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.json", "```json\n{}\n```"), ("a.md", "```json\n{}\n```"), ("a.json", "// exported\n{}")],
)
def test_text_before_indented_json_is_named(evaluate, name, form):
    outcome = evaluate(form.format(TABLE.to_json(indent=2, **RECORDS)), name=name)
    assert outcome.code == 2
    assert f"begins with {form.splitlines()[0]!r}, which is not JSON" in outcome.stderr
    # With an event on each line, only the other lines are lost.
    lines = form.format(TABLE.dropna().to_json(lines=True, **RECORDS))
    assert evaluate(lines, "--max-rejected", "1", name=name).all["events"] == 15


def test_json_rejects_have_their_lines(evaluate):
    good = '{"y_true": 1, "y_pred": 1, "other": NaN}'
    lines = evaluate(f'{{oops\n{good},\n\n{{"gold": 1, "y_pred": 1}}\n', name="a.jsonl")
    assert lines.rejects == [(1, "malformed"), (4, "missing_field")]
    assert "its keys are 'gold', 'y_pred'" in lines.stderr
    assert evaluate(f"[\n{good},\n\n7]", name="a.json").rejects == [(4, "malformed")]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", FILES["a.json"][:-1], "no closing bracket"),
        ("a.json", FILES["a.json"][:-9], "line 1 is not valid JSON"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[]", "no rows"),
        ("a.parquet", FILES["a.parquet"][:-20], "cut short"),
        ("a.parquet", TABLE[["y_true"]].to_parquet(), "its columns are 'y_true'"),
    ],
    ids=range(6),
)
def test_refusals(evaluate, name, content, words):
    outcome = evaluate(content, name=name)
    assert outcome.code == 2
    assert words in outcome.stderr
