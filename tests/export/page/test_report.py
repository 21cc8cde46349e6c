"""The saved report as it is mailed, previewed and printed."""

from dataclasses import replace
from datetime import UTC, datetime

from playwright.sync_api import expect

from streameval.export.page.document import standalone
from tests.drift import incidents
from tests.export.page.streams import events, incident, textbook
from tests.fake_kafka import NOW
from tests.rig import Rig

#: The width of A4 inside the margins, in CSS pixels.
PAPER = 703


def test_without_scripts_it_has_the_summary_and_the_tables(preview):
    page = preview(textbook())
    expect(page.locator("tr", has_text="Accuracy").nth(1)).to_have_text("Accuracy90.9%")
    classes = page.locator("table", has_text="Specificity")
    sick = "sick 105 100 5 10 50 95.2% 83.3% 90.9% 16.7% 4.8% 93.0%"
    expect(classes.locator("tbody tr").first.locator("td")).to_have_text(sick.split())
    expect(page.locator(".meanings")).to_contain_text("FNR share of this class")
    matrix = page.locator("table", has_text="True \\ predicted")
    expect(matrix.locator("tbody tr")).to_have_text(["sick1005", "well1050"])


def test_without_scripts_trouble_is_at_the_top_and_names_stay_text(preview):
    page = preview(incident(model="<h2>m", cat="<img src=x>").send(*[{"y_pred": "a"}] * 9000))
    notices = page.locator(".notice.bad")
    expect(notices.first).to_contain_text("Most events are rejected")
    expect(notices.last).to_contain_text('degraded <h2>m: recall of "<img src=x>" fell')
    expect(page.locator("img")).to_have_count(0)


def test_without_scripts_many_alarms_are_cut_to_the_most_recent():
    snapshot = incident(healthy_again=30).snapshot(NOW)
    model = snapshot.models["pets"]
    ended = next(alarm for alarm in model.drift.alarms if alarm.cleared)
    alarms = [replace(ended, onset=NOW - 60 * n, detected=NOW - 60 * n) for n in range(60)]
    model = replace(model, drift=replace(model.drift, alarms=alarms, shifts=[]))
    html = standalone(replace(snapshot, counted={"pets": model}), ["events.csv"], []).decode()
    assert "<h3>Findings: the first 50 of 60</h3>" in html
    newest, oldest = (datetime.fromtimestamp(alarms[n].onset, UTC) for n in (0, -1))
    assert f">{newest:%Y-%m-%d %H:%M:%S} UTC<" in html
    _, table = html.split("<h3>Findings")  # Their incident began with the oldest.
    assert f">{oldest:%Y-%m-%d %H:%M:%S} UTC<" not in table


def test_with_scripts_the_plain_tables_make_way(show, page):
    show(textbook())
    expect(page.locator("#accuracy")).to_be_visible()
    expect(page.locator(".scriptless")).to_have_count(0)


def wide():
    names = [f"a-rather-long-class-name-{number}" for number in range(18)]
    rig = incident(cat="c" * 80).send(*(events(name, name, 12)[0] for name in names))
    return rig.send(*events("a", "b", model="zoo"))


def test_in_print_no_table_is_wider_than_the_paper(show, page):
    page.set_viewport_size({"width": PAPER, "height": 1000})
    page.emulate_media(media="print")
    show(wide())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".sheet > h1")).to_have_text(["pets", "zoo"])
    clipped = (
        "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.ariaLabel)"
    )
    assert page.locator(".plot").first.bounding_box()["height"] > 100
    assert page.locator(".scroller").count() > 5
    assert page.locator(".scroller").evaluate_all(clipped) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PAPER


def test_upright_headings_read_from_the_top_down(show, page):
    names = [f"{word}のカテゴリー名" for word in ("政治", "経済", "体育", "文化", "科学")]
    show(Rig().send(*(events(name, name)[0] for name in names)))
    tops = """each => [0, 1].map((at) => {
        const range = new Range();
        range.setStart(each.firstChild, at);
        range.setEnd(each.firstChild, at + 1);
        return range.getBoundingClientRect().top;
    })"""
    first, second = page.locator("#matrix .upright .name").first.evaluate(tops)
    assert first < second


def test_an_incident_has_its_end_and_the_history_of_its_class(show, page):
    rig = incident(healthy_again=30)
    show(rig, "#window=5m")
    (alarm,) = (
        each for each in rig.snapshot().models["pets"].drift.alarms if each.signal == "miss"
    )
    ended = page.locator("#alarms tr", has_text="Recall of cat").locator("[data-title=Ended]")
    expect(ended).to_contain_text(f"{datetime.fromtimestamp(alarm.end, UTC):%H:%M:%S}after")
    expect(page.locator("#banner")).to_contain_text("fell from 90.0% to 4")
    expect(page.locator("#at-fault-0 h2")).to_have_text("Recall of cat")
    expect(page.locator("#at-fault-0 path.span")).to_be_visible()


def test_an_incident_that_goes_on_says_so(show, page):
    show(incident())
    expect(page.locator("#alarms [data-title=Ended]").first).to_contain_text("still going")


def test_a_shift_of_scores_near_1_keeps_its_digits(show, page):
    rig = Rig(**incidents.SETTINGS).send(*incidents.events(6000))
    snapshot = rig.send(*incidents.events(600, 6000, p=0.41)).snapshot(NOW)
    model = snapshot.models["events"]
    shifts = [replace(each, below=0.99998) for each in model.drift.shifts if each.signal == "score"]
    model = replace(model, drift=replace(model.drift, shifts=shifts))
    show(replace(snapshot, counted={"events": model}))
    expect(page.locator("#alarms")).to_contain_text("Scores below 0.99998")


def test_no_folder_of_the_authors_machine_is_in_it(evaluate, tmp_path, page):
    rows = ["a,a", "b,b"] * 1500 + ["a,b", "b,b"] * 500 + [",a"]
    html = evaluate("\n".join(["y_true,y_pred", *rows]), "--baseline-events", 2000, form="html")
    assert tmp_path.name not in html.stdout
    (tmp_path / "report.html").write_text(html.stdout)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#rejects [data-title=Examples]")).to_have_text("events.csv, line 4002")
    expect(page.locator("#examples [data-title=Where]").first).to_contain_text("events.csv, row")
