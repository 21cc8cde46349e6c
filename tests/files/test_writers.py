"""Files that pandas, numpy and openpyxl write, and tables in R's layout."""

import csv
import gzip
import io
import json
from random import Random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from streameval.cli.main import commands
from tests.decode.test_fuzz import damaged

_RANDOM = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "y_true": _RANDOM.integers(0, 3, 40),
        "y_pred": _RANDOM.integers(0, 3, 40),
        "timestamp": pd.date_range("2025-04-25 06:00", periods=40, freq="6h"),
    }
)
LABELS = TABLE[["y_true", "y_pred"]]
ORIENTS = ["records", "columns", "index", "split", "table"]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def cells(table):
    return [list(table), *map(list, table.itertuples(index=False))]


def savetxt(**options):
    np.savetxt(file := io.StringIO(), LABELS, **options)
    return file.getvalue()


def as_r_writes(separator, first=False):
    return LABELS.set_axis([f"{row + 1}" for row in LABELS.index]).to_csv(
        sep=separator, index_label=first, quoting=csv.QUOTE_NONNUMERIC
    )


SERIAL = (TABLE.timestamp - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
TIMED = {
    "title.xlsx": workbook(notes=[["read me"]], data=[["Results"], [], *cells(TABLE)]),
    "serial.xlsx": workbook(data=cells(TABLE.assign(timestamp=SERIAL))),
    "serial.csv": LABELS.assign(date=SERIAL).to_csv(),
    "stamped.csv": TABLE.assign(timestamp=SERIAL).to_csv(),
    "parted.csv": LABELS.assign(
        date=TABLE.timestamp.dt.date, time=TABLE.timestamp.dt.time
    ).to_csv(),
    **{f"{each}.json": TABLE.to_json(orient=each, date_format="iso") for each in ORIENTS},
    **{
        f"{each}2.json": TABLE.to_json(orient=each, date_format="iso", indent=2) for each in ORIENTS
    },
}
UNTIMED = {
    "numpy.csv": savetxt(delimiter=",", header="y_true,y_pred"),
    "numpy.txt": savetxt(header="y_true y_pred"),
    "short.csv": savetxt(delimiter=",", header="y_true,y_pred", fmt="%.1e"),
    "r.txt": as_r_writes(" "),
    "padded.txt": as_r_writes(" ").replace("\n", "  \n"),
    "padded_header.txt": as_r_writes(" ").replace("\n", " \n", 1),
    "padded.tsv": as_r_writes("\t").replace("\n", "\t\n"),
    "noted.json": LABELS.to_json()[:-1] + ', "note": "tried"}',
    "r.tsv": as_r_writes("\t"),
    "r.csv": as_r_writes(",", ""),
}
FILES = TIMED | UNTIMED


@pytest.mark.parametrize("name", FILES)
def test_each_gives_the_clean_files_result(evaluate, name):
    clean = evaluate((TABLE if name in TIMED else LABELS).to_csv(index=False), "--model", "m")
    forms = [content := FILES[name]]
    if isinstance(content, str):
        windows = content.replace("\n", "\r\n")
        forms += [windows.encode("utf-8-sig"), windows.encode("utf-16")]
        forms += [gzip.compress(content.encode())]
    for form in forms:
        done = evaluate(form, "--model", "m", name=name)
        assert (done.model, done.rejects, done.report["warnings"]) == (clean.model, [], [])


def test_rows_without_names_are_read_by_position(evaluate):
    values = LABELS.to_json(orient="values")
    assert "--truth-field" in evaluate(values, name="e.json").stderr
    done = evaluate(values, "--truth-field", "0", "--prediction-field", "1", name="e.json")
    assert done.all["accuracy"] == (LABELS.y_true == LABELS.y_pred).mean()


def test_a_cell_that_a_column_lacks_costs_only_its_row(evaluate):
    text = '{"y_true": {"0": "a", "2": "b"}, "y_pred": {"0": "a", "1": "a", "2": "b"}}'
    done = evaluate(text, name="e.json")
    assert (done.all["events"], done.all["accuracy"], len(done.rejects)) == (2, 1, 1)


@pytest.mark.filterwarnings("error:.*load_merged_cells")
def test_two_sheets_that_fit_need_a_choice(evaluate):
    book = workbook(train=cells(LABELS), test=cells(LABELS[:7]))
    assert "--sheet" in evaluate(book, name="e.xlsx").stderr
    assert evaluate(book, "--sheet", "test", name="e.xlsx").all["events"] == 7
    assert "'train', 'test'" in evaluate(book, "--sheet", "tset", name="e.xlsx").stderr


def test_a_sheet_that_spans_too_much_is_refused(evaluate):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(file)
    assert "30,000,000 cells" in evaluate(file.getvalue(), name="e.xlsx").stderr


def test_numbers_that_could_be_days_or_seconds_are_refused(evaluate, save):
    content = LABELS.assign(time=SERIAL).to_csv()
    refused = evaluate(content)
    assert (refused.code, "day numbers, or seconds" in refused.stderr) == (2, True)
    assert evaluate(content, "--no-times").all["events"] == 40
    seconds = evaluate(content.replace("time", "seconds"), "--time-field", "seconds")
    assert seconds.report["time"] == SERIAL.max()
    earlier = evaluate("y_true,y_pred,time\n1,1,7\n", save(content, "later.csv"))
    assert earlier.report["time"] == SERIAL.max()


def test_a_bad_cell_leaves_the_other_day_numbers_dates(evaluate):
    done = evaluate("y_true,y_pred,timestamp\na,a,#REF!\na,a,45772.25\n")
    assert done.report["time"] == TABLE.timestamp[0].timestamp()


def test_dates_without_separators(evaluate):
    compact, plain = (
        evaluate(f"y_true,y_pred,date\na,a,{day}\n").model for day in ("20250425", "2025-04-25")
    )
    assert compact == plain


@pytest.mark.parametrize(
    "names",
    ["labels,predictions", "obs,.pred_class", "label,pred_label", "truth,predict"],
)
def test_more_names_are_guessed(evaluate, names):
    assert evaluate(f"{names}\na,a\nb,a\n").all["accuracy"] == 0.5


def test_the_older_names_come_first(evaluate):
    assert evaluate("labels,predictions,label,pred\nx,y,a,a\n").all["accuracy"] == 1


def test_an_output_is_not_what_its_ending_says_without_a_word(save, tmp_path):
    def write(name):
        line = ["evaluate", str(save(LABELS.to_csv())), "--output", str(tmp_path / name)]
        return CliRunner().invoke(commands, line).stderr, (tmp_path / name).read_text()

    assert write("report.htm")[1].lower().startswith("<!doctype html")
    assert all(form in write("report.pdf")[0] for form in ("html", "json", "csv"))


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_damage_gives_events_rejects_or_a_clear_error(evaluate, name):
    """The fixture raises anything that would be a traceback."""
    random, content = Random(name), FILES[name]
    for _ in range(15):
        broken = damaged(random, content.encode() if isinstance(content, str) else content)
        done = evaluate(broken, "--no-drift", name=name)
        assert done.all["events"] <= 42 if done.code == 0 else done.code == 2 and done.stderr


@pytest.mark.parametrize("seed", range(4))
def test_no_spelling_of_a_score_costs_its_event(evaluate, seed):
    random = Random(seed)
    pieces = [
        *"[]{}(),:' \"\\",
        "0.1",
        "1e999",
        "nan",
        "a",
        "array(",
        "np.float64(",
        "-",
        "[" * 300,
    ]
    scores = ["".join(random.choices(pieces, k=random.randrange(9))) for _ in range(2000)]
    table = pd.DataFrame({"y_true": "a", "y_pred": "b", "s": scores}).to_csv(index=False)
    done = evaluate(table, "--score-field", "s", "--classes", "a,b")
    assert json.loads(done.stdout)["models"]["default"]["windows"]["all"]["events"] == 2000
