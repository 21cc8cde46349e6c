"""Delimited text, as people save it."""

import csv
import gzip
import io
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streameval.files import opener
from streameval.runtime.pipeline import Pipeline

CLEAN = "y_true,y_pred\ncat,cat\ncat,é\né,é\n1,1\n"
SAVED = {
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16-be without a mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "semicolons": CLEAN.replace(",", ";").replace("1;1", "1,0;1,000"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "empty cells": CLEAN + ",\n",
    "a title": 'Results, "May\n\n' + CLEAN,
    "case": CLEAN.replace("y_true,y_pred", "Y_TRUE,Y Pred"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace("cat,cat", '"cat", "cat"'),
    "numpy's header": "# " + CLEAN,
    "a comma after each line": CLEAN.replace("\n", ",\n"),
    "a comma after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "a comma after the header": CLEAN.replace("\n", ",\n", 1),
    "joined with cat": CLEAN.replace("é,é", "\ufeffy_true,y_pred\né,é"),
    "an index without a name": ",y_true,y_pred\n0,cat,cat\n1,cat,é\n2,é,é\n3,1,1\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_as_people_save_them(evaluate, how):
    outcome = evaluate(SAVED[how])
    assert outcome.all["classes"] == ["1", "cat", "é"]
    assert outcome.all["confusion"] == [[1, 0, 0], [0, 1, 1], [0, 0, 1]]
    assert outcome.stderr == ""


def test_a_label_is_never_retyped(evaluate):
    window = evaluate("y_true,y_pred\nNA,NA\nNone,None\nEU,EU\nEU,NA\n").all
    assert (len(window["classes"]), window["accuracy"]) == (3, 0.75)
    assert window["macro"]["f1"] == pytest.approx(0.7778, abs=5e-5)
    table = 'y_true,y_pred\n007,7\n1e5,100000\nnull,"1,000"\n'
    window = evaluate(table, "--config=exact-labels=true").all
    assert set(window["classes"]) == {"007", "7", "1e5", "100000", "null", "1,000"}


def test_text_after_many_integers(evaluate):
    window = evaluate("y_true,y_pred\n" + "1,1\n" * 400_000 + "unknown,1\n").all
    assert window["confusion"] == [[400_000, 0], [1, 0]]


def test_spellings_of_one_class(evaluate):
    assert evaluate("y_true,y_pred\n1.0,1\nTRUE,1\n").all["confusion"] == [[2]]


def test_a_declared_label_keeps_its_comma(evaluate):
    assert evaluate("true;pred\n1,5;1,5\n", "--text-labels").all["classes"] == ["1,5"]
    assert "looks like a score" in evaluate("true;pred\n1;0,5\n1;1\n").stderr


def test_bad_rows_cost_no_others(evaluate):
    rows = ["a,a", "a,a,a", "a", '"a,b', "a,a", '"two\nlines, too",a', "a,", 'a,"open', "a,a"]
    outcome = evaluate("title\ny_true,y_pred\n" + "\n".join(rows))
    assert set(outcome.all["classes"]) == {"__missing__", "a", "two\nlines, too"}
    assert outcome.all["events"] == 5
    assert outcome.rejects == [
        *((line, "malformed") for line in (4, 5, 6)),
        (11, "malformed"),
    ]
    assert "events.csv line 4: malformed: the row has 3 fields" in outcome.stderr


@pytest.mark.parametrize("mark", "\t,;")
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("block", [30, opener.BLOCK])
def test_stray_quotes_swallow_no_rows(evaluate, monkeypatch, mark, is_last, block):
    monkeypatch.setattr(opener, "BLOCK", block)
    rows = ["text y_true y_pred", '"cut_off 1 0', "plain 0 1", 'ends" 0 0', "last 1 1"]
    cells = [row.split()[is_last:] + row.split()[:is_last] for row in rows]
    done = evaluate("".join(mark.join(row) + "\n" for row in cells))
    assert (done.all["confusion"], done.rejects) == ([[1, 1], [1, 1]], [])


def test_in_a_tsv_a_quote_need_not_be_closed(evaluate):
    done = evaluate('text\ty_true\ty_pred\n"5 inch\t1\t0\n"a" b\t1\t1\n"\t0\t0\n"c\t0\t0\n')
    assert (done.all["confusion"], done.rejects) == ([[2, 0], [1, 1]], [])


@pytest.mark.parametrize(("mark", "cell"), [(",", "yes, no, maybe\nso"), ("\t", "if x:\n\t\ty")])
def test_a_quoted_cell_may_have_as_many_marks_as_a_row(evaluate, mark, cell):
    for rows in [("text", "true", "pred"), (cell, 1, 0)], [("true", "pred", "text"), (1, 0, cell)]:
        csv.writer(file := io.StringIO(), delimiter=mark).writerows(rows)
        assert evaluate(file.getvalue(), "--classes", "0,1").all["confusion"] == [[0, 0], [1, 0]]


@pytest.mark.parametrize("mark", "\t;")
@pytest.mark.parametrize(
    "weights",
    [
        ("1,000", "250.0"),
        ("1.000", "250,0"),
        ("1000,0", "250,000"),
        ("1\xa0000", "250"),
        ("1'000.0", "250"),
    ],
)
def test_a_column_shows_which_mark_is_decimal(evaluate, mark, weights):
    content = "true pred w\na a {}\nb a {}\n".format(*weights).replace(" ", mark)
    assert evaluate(content, "--weight-field", "w").all["accuracy"] == 0.8


def test_a_row_of_totals_is_no_event(evaluate):
    rows = "text,true,pred\na,1,1\nb,1,0\nc,0,1\n"
    done = evaluate(rows + "Total,2,2\n")
    assert (done.all["classes"], done.rejects) == (["0", "1"], [(5, "malformed")])
    assert evaluate(rows + "total,1,1\n").all["events"] == 4


@pytest.mark.parametrize("units", ["-,-,,$", "[-],[-],[-],[EUR]", "\u2013, \u2013,text,ms"])
def test_a_row_of_units_is_no_event(evaluate, units):
    done = evaluate(f"Results\ntrue,pred,note,cost\n{units}\n1,1,,5\n,1,,5\n0,1,,7\n")
    assert done.all["classes"] == ["0", "1"]
    assert done.rejects == [(3, "malformed"), (5, "missing_field")]
    assert "row of units" in done.stderr


@pytest.mark.parametrize(
    "rows",
    [
        "-,-,\n+,+,\n",
        "-,-,\n" + "a,a,\n" * 500 + "a,-,\n",
        "-,-,5\na,a,7\n",
        "-,a,\na,a,\n",
        "-,-,\n",
    ],
    ids=["signs", "rare", "with a number", "one side", "alone"],
)
def test_a_dash_may_be_a_class(evaluate, rows):
    done = evaluate("true,pred,cost\n" + rows)
    assert (done.all["events"], done.rejects) == (rows.count("\n"), [])


def test_a_score_is_never_a_thousand(evaluate):
    done = evaluate("true\tp\n1\t1,000\n0\t0,250\n", "--score-field", "p", "--threshold", "0.5")
    assert (done.all["events"], done.all["roc_auc"]) == (2, 1)


def test_a_huge_row(evaluate):
    outcome = evaluate(f"true,pred,note\na,a,\na,a,{'x' * 5_000_000}\n,a,\na,a,{'x' * 900_000}\n")
    assert (outcome.all["events"], outcome.rejects) == (2, [(3, "too_large"), (4, "missing_field")])


def test_quotes_that_never_end_take_linear_time(evaluate):
    outcome = evaluate("true,pred\na,a\n" + 'x","y\n' * 50_000, "--max-rejected", "1")
    assert outcome.report["rejected"] == {"malformed": 50_000}


CELLS = st.text('ab,;"\n ', min_size=1, max_size=4).map("<{}>".format)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=30), st.integers(20, 90))
def test_where_blocks_end_is_no_matter(evaluate, monkeypatch, rows, block):
    monkeypatch.setattr(opener, "BLOCK", block)
    file = io.StringIO()
    csv.writer(file).writerows([("true", "note", "pred"), *rows])
    window = evaluate(file.getvalue()).all
    names = window["classes"]
    cells = {
        (t, p): n
        for t, r in zip(names, window["confusion"], strict=True)
        for p, n in zip(names, r, strict=True)
        if n
    }
    assert cells == Counter((truth, prediction) for truth, _, prediction in rows)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("y_true,y_pred\n", "no rows, only a header"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode() * 100, mtime=0)[:-10], "cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-8] + b"12345678", "damaged"),
        (CLEAN.encode("cp1252"), "line 3 is not valid UTF-8 text; name the file's encoding"),
        ("Title\ngold,y_pred\na,b\n", "columns are 'gold', 'y_pred';"),
        ("y_true:y_pred\na:b\n", "--delimiter"),
        ("y_true,y_pred,y_pred\na,b,c\n", "two columns named 'y_pred'"),
        ("y_true,y_pred\n1,0.7\n", "no row is usable"),
        ("% Iris\n\n@RELATION r\n@attribute actual {a,b}\n@data\na,b\n", "it is ARFF"),
        (b"PK\x03\x04...", "spreadsheet"),
    ],
)
def test_refusals(evaluate, content, words):
    outcome = evaluate(content)
    assert outcome.code == 2
    assert "events.csv" in outcome.stderr
    assert words in outcome.stderr


def test_flags_settle_what_a_file_cannot(evaluate):
    expected = evaluate(CLEAN).report
    assert evaluate(CLEAN.encode("cp1252"), "--encoding", "cp1252").report == expected
    assert evaluate(CLEAN.replace(",", " "), "--delimiter", " ").report == expected
    assert "no column has the time" in evaluate(CLEAN, "--time-field", "when").stderr
    assert "unknown" in evaluate(CLEAN, "--encoding", "klingon").stderr


def test_two_files_with_their_columns_in_different_orders(evaluate, save):
    other = save("y_pred,y_true\nb,a\n", "other.csv")
    assert evaluate("y_true,y_pred\na,b\n", other).all["confusion"] == [[0, 2], [0, 0]]


@pytest.mark.parametrize("twin", ["\uff43at", "cat\0"])
def test_a_class_that_only_looks_like_the_true_one_is_refused(evaluate, twin):
    outcome = evaluate("true,pred\n" + f"cat,{twin}\ndog,dog\n" * 10)
    assert (outcome.code, "disjoint_classes" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("ending", ['a,x,b",a', '",a'])
def test_a_huge_quoted_cell_gives_no_events(evaluate, ending):
    cell = ("a," + "x" * 44 + '"",b\n') * 200_000
    outcome = evaluate(f'true,note,pred\na,,a\na,"{cell}{ending}\nb,,b\n')
    assert outcome.code == 2
    assert "the quoted cell that begins on line 3 is over the limit" in outcome.stderr


def test_a_stray_quote_in_a_large_file_costs_one_row(evaluate):
    rows = f"a,{'x' * 44},b\n" * 60_000
    outcome = evaluate(f'true,note,pred\na,"5 inch,a\n{rows}b,"quoted",b\n')
    assert (outcome.all["events"], outcome.rejects) == (60_001, [(2, "malformed")])


def test_the_blocks_of_several_models_are_counted_together(evaluate, monkeypatch):
    rows = (f"{1_750_000_000 + n},m{n % 3},{n % 2},{n % 5 % 2}\n" for n in range(600))
    content = "ts,model,true,pred\n" + "".join(rows)
    expected = evaluate(content).report["models"]
    monkeypatch.setattr(opener, "BLOCK", len(content) // 10)
    with patch.object(Pipeline, "count", autospec=True, side_effect=Pipeline.count) as count:
        assert evaluate(content).report["models"] == expected
    assert count.call_count <= 2
