"""The page's incidents, and what it offers to do about them."""

import urllib.parse

from playwright.sync_api import expect

from tests.drift.test_incident import events
from tests.rig import Rig


def test_an_incident_has_its_command_the_lines_to_accept_and_a_silence(serve, page):
    rig = Rig(baseline_events=2500, alertmanager_url="https://alerts.example/")
    serve(rig.send(*events()[:6900]))
    incident = page.locator("#incidents .incident")
    expect(page.locator("#banner")).to_contain_text('Recall of "sick" fell')
    expect(incident).to_contain_text("and returned at")
    expect(page.locator("#alarms")).not_to_contain_text("False positive rate")
    incident.get_by_role("button", name="Copy").click()
    copied = page.evaluate("getSelection().toString()")
    assert copied.startswith("streameval explain --brokers fake --topic events --model events")
    expect(page.locator("#accepting pre")).to_contain_text('[models."events"]\nbaseline-tag = "20')
    link = urllib.parse.unquote(page.get_by_role("link", name="Silence").get_attribute("href"))
    assert link.startswith("https://alerts.example/#/silences/new?filter={alertname=~")
    assert link.endswith('model="events"}')
