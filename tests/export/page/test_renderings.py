"""A saved report says the same with scripts, without them, and on paper. The data is simulated."""

import re
from collections import Counter
from random import Random

import pytest
from playwright.sync_api import expect

from streameval.export.page.document import standalone
from tests.export.page.streams import events, incident, trade_off
from tests.export.page.test_report import PAPER
from tests.rig import Rig

DESKTOP, PHONE = 1280, 360
LONG = "a_name_without_a_space_" * 9
NAMES = [LONG, *(f"class {number}" for number in range(1, 1000))]
#: The text of each cell of the rows that are in sight, without the intervals.
CELLS = """rows => rows.filter(row => row.checkVisibility()).map(row =>
    [...row.cells].filter(cell => cell.checkVisibility())
        .map(cell => cell.firstChild.textContent))"""
#: The numbers in tables that take more than one line.
SPLIT = """cells => cells.filter(cell => {
    const range = new Range();
    range.selectNodeContents(cell.firstChild);
    return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
}).map(cell => cell.textContent)"""
CLIPPED = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"


@pytest.fixture(scope="module")
def pairs():
    """Each class has 16 events, and all mistakes go to a few classes, which are seldom missed."""
    random = Random(1)
    misses = [15, *(random.randrange(12) for _ in NAMES[1:-5]), *[0] * 5]
    return [
        (name, random.choice(NAMES[-5:]) if at < missed else name)
        for name, missed in zip(NAMES, misses, strict=True)
        for at in range(16)
    ]


@pytest.fixture(scope="module")
def report(pairs, tmp_path_factory):
    rig = Rig().send(*(events(*pair)[0] for pair in pairs))
    file = tmp_path_factory.mktemp("renderings") / "report.html"
    file.write_bytes(standalone(rig.snapshot(), ["events.csv"], []))
    return file.as_uri()


@pytest.fixture
def plain(browser):
    with browser.new_context(java_script_enabled=False) as context:
        yield context.new_page()


def class_rows(page):
    return page.locator("table", has_text="Specificity").locator("tbody tr").evaluate_all(CELLS)


def assert_fits(page, width):
    assert page.locator("html").evaluate("root => root.scrollWidth") <= width
    assert page.locator(".scroller").evaluate_all(CLIPPED) == 0
    assert page.locator("td.number").evaluate_all(SPLIT) == []


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_worst_classes_are_the_same_without_scripts(report, pairs, page, plain, width):
    for each in (page, plain):
        each.set_viewport_size({"width": width, "height": 800})
        each.goto(report)
    expect(page.locator("#classes")).to_be_visible()
    rows, misses = class_rows(plain), Counter(truth for truth, other in pairs if truth != other)
    assert class_rows(page) == rows[:25]
    assert [misses[row[0]] for row in rows] == sorted(misses.values(), reverse=True)[:50]
    assert {LONG, "16", "6.3%", "100.0%"} <= set(rows[0])  # A recall of 1 in 16 is a tie to round.
    expect(plain.get_by_text("Classes: the most missed 50 of 1,000")).to_be_visible()
    worst = plain.locator("table", has_text="Worst classes").locator(".name").all_inner_texts()
    assert worst == page.locator("#worst .name").all_inner_texts()
    assert_fits(plain, width)


@pytest.mark.parametrize("has_scripts", [True, False])
def test_paper_has_a_summary_and_then_a_few_pages(report, pairs, page, plain, has_scripts):
    plain.goto(report)
    on_screen = class_rows(plain)
    shown = page if has_scripts else plain
    shown.set_viewport_size({"width": PAPER, "height": 1000})
    shown.emulate_media(media="print")
    shown.goto(report)
    assert len(re.findall(rb"/Type /Page\b", shown.pdf(format="A4"))) <= 4
    shown.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert class_rows(shown) == on_screen
    assert_fits(shown, PAPER)
    accuracy = sum(truth == prediction for truth, prediction in pairs) / len(pairs)
    for text in (f"{accuracy:.1%}", LONG, "events.csv", re.compile(r"20\d\d-\d\d-\d\d")):
        assert shown.get_by_text(text).filter(visible=True).first.bounding_box()["y"] < 600


def test_without_scripts_a_labelled_file_is_described_in_plain_words(evaluate, tmp_path, plain):
    rows = (
        f"{e['y_true'] == 'ok':d},{e['y_pred'] == 'ok':d},{e['next'] == 'ok':d}"
        for e in trade_off()
    )
    rows = (f"{row},{0.2 + 0.6 * int(row[2]):.1f}" for row in rows)
    flags = "--challenger-field", "model_b", "--score-field", "p"
    html = evaluate("\n".join(["y_true,y_pred,model_b,p", *rows]), *flags, form="html")
    (tmp_path / "report.html").write_text(html.stdout)
    plain.goto((tmp_path / "report.html").as_uri())
    text = plain.locator("main").inner_text()
    assert "model_b against champion" in text
    assert "The positive class is 1." in text
    assert "ROC AUC" in text
    assert not re.search("default/|Against default|[Ee]stimated|[+]<", text)
    plain.set_viewport_size({"width": PHONE, "height": 800})
    assert_fits(plain, PHONE)


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_an_incident_reads_the_same_without_scripts(show, page, plain, width):
    plain.set_viewport_size({"width": width, "height": 800})
    plain.goto(show(incident(model=LONG, cat="cat " * 50)).as_uri())
    for part in ("#banner .reason", "#accuracy .detail", "#worst .detail"):
        words = page.locator(part).inner_text()
        assert words.lower() in plain.locator("main").inner_text().lower()
    assert_fits(plain, width)
    findings = plain.locator("table", has_text="What happened").locator("tbody tr")
    for rows in (page.locator("#alarms tbody tr"), findings):
        expect(rows.first).to_contain_text(re.compile('[Rr]ecall of "?cat'))
