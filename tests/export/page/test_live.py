"""The page as the service serves it."""

from playwright.sync_api import expect

from streameval.kafka.protocol import Partition
from tests.export.page.streams import events, incident, pets
from tests.fake_kafka import NOW
from tests.rig import Rig


def test_the_demo_opens_on_the_fleet_and_puts_its_incident_first(launch, page):
    page.goto(launch("demo").listening().url)
    expect(page.locator("#fleet tbody tr")).to_have_count(8)
    expect(page.locator("#pipeline")).to_contain_text("Kafka answers")
    expect(page.locator("#fleet tbody tr").first).to_contain_text("degraded", timeout=120_000)
    page.locator("#fleet").get_by_role("link", name="pets").click()
    expect(page.locator("#matrix tbody th")).to_have_text(["cat", "dog", "fox", "owl"])
    page.goto("about:blank")


def test_it_says_what_to_do_until_events_come(serve, page):
    site = serve(Rig())
    expect(page.locator("#welcome")).to_contain_text("Write events like this one to events")
    site.rig.send({"answer": "cat"})
    site.publish()
    expect(page.locator("#welcome")).to_contain_text("All that was read was rejected")
    expect(page.locator("#rejects")).to_contain_text("missing_field")
    expect(page.locator("#rejects")).to_contain_text("events, partition 0, offset 0")
    site.rig.send(*events("cat", "cat"))
    site.publish()
    expect(page.locator("#accuracy .value")).to_have_text("100.0%")
    expect(page.locator("#welcome")).to_have_count(0)


def test_an_update_keeps_sort_focus_and_scroll(serve, page):
    site = serve(pets())
    recall, names = page.get_by_role("button", name="Recall"), page.locator("#classes tbody th")
    recall.press("Enter")
    expect(names).to_have_text(["owl", "cat", "dog"])
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0
    site.rig.send(*events("dog", "cat", 10))
    site.publish()
    expect(names).to_have_text(["owl", "dog", "cat"])
    expect(recall).to_be_focused()
    assert page.evaluate("scrollY") == scrolled


def test_the_selection_lives_in_the_url(serve, page):
    name = "a&window=1h #é+%"
    serve(pets().send(*events("x", "y", model=name, timestamp=NOW - 600)), "#model=pets")
    page.get_by_label("Model", exact=True).select_option(name)
    expect(page.locator("#welcome")).to_contain_text("No events in this window")
    page.get_by_role("button", name="1h").click()
    expect(page.locator("#events .value")).to_have_text("1")
    page.reload()
    expect(page.locator("#events .value")).to_have_text("1")
    page.go_back()
    page.go_back()
    expect(page.locator("#events .value")).to_have_text("20")
    expect(page.get_by_label("Model", exact=True)).to_have_value("pets")


def test_a_query_chooses_as_the_hash_does(serve, page):
    serve(pets().send(*events("x", "y", model="zoo")), "?model=pets&window=1h&class=cat")
    expect(page.locator("#crumbs h1")).to_have_text("cat")
    expect(page.get_by_role("button", name="1h")).to_have_attribute("aria-pressed", "true")
    page.get_by_label("Model", exact=True).select_option("")
    page.reload()
    expect(page.locator("#fleet tbody tr")).to_have_count(2)


def test_an_old_link_shows_another_model_and_says_so(serve, page):
    serve(pets(), "#model=gone&window=9d")
    expect(page.locator("#notices")).to_contain_text("counted for gone, so this is pets")
    expect(page.locator("#accuracy .value")).to_have_text("70.0%")


def test_a_model_links_to_others_that_have_alarms(serve, page):
    serve(incident().send(*events("x", "x", model="ants")), "#model=pets")
    expect(page).to_have_title("Degraded: pets · streameval")
    page.get_by_label("Model", exact=True).select_option("ants")
    expect(page.locator("#others")).to_have_text("1 other model needs attention: pets")


def test_all_borrows_the_trend_of_the_longest_window(serve, page):
    serve(pets(), "#window=all")
    expect(page.locator("#trend .about")).to_contain_text("this shows 1d")


def test_it_tells_of_lag_a_lost_broker_and_a_stuck_loop(serve, page):
    site, first, second = serve(pets()), Partition("events", 0), Partition("events", 1)
    site.publish(lag={first: 200, second: 1000})
    expect(page.locator("#pipeline dd").first).to_have_text("1,200")
    expect(page.locator("#pipeline tbody tr").first).to_contain_text("partition 1")
    lag = {first: 200, second: None}
    site.publish(age=60, kafka_up=False, not_ready="no broker answers", lag=lag)
    expect(page.locator("#pipeline dd").first).to_have_text("unknown")
    expect(page.locator("#notices")).to_contain_text("No broker answers")
    expect(page.locator("#notices")).to_contain_text("The service is stuck")


def test_it_says_when_the_service_stops_answering_and_recovers(serve, page, complaints):
    site = serve(pets())
    expect(page.locator("header")).to_contain_text("Live")
    site.close()
    expect(page.locator("#notices")).to_contain_text("The service is not answering")
    expect(page.locator("#accuracy .value")).to_have_text("70.0%")
    site.open()
    expect(page.locator("#notices")).to_be_empty()
    complaints[:] = [text for text in complaints if "net::ERR_CONNECTION" not in text]
