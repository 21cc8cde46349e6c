"""The page never looks healthy when the service isn't."""

import pytest
from playwright.sync_api import expect

from tests.export.page.streams import events, pets
from tests.join.rig import JoinRig, label, prediction
from tests.rig import Rig


def test_each_trouble_takes_the_green_badge_away(serve, page):
    site, badge = serve(pets()), page.locator("header .badge")
    behind = {"not_ready": "catching up: 9000 messages to go, 600 s behind", "is_behind": True}
    for pipeline, word, notice in [
        (behind, "Behind", "600 s behind"),
        ({"not_ready": "no broker answers", "kafka_up": False}, "No Kafka", "No broker answers"),
        ({"not_ready": "topic events does not exist"}, "Not ready", "does not exist"),
        ({"not_alive": "no progress for 300 s"}, "Stuck", "No progress for 300 s"),
        ({"is_saving_failed": True}, "Not saving", "be saved"),
        ({"skipped": {("events", 0): 7}}, "Incomplete", "Kafka deleted 7 messages"),
    ]:
        site.publish(**pipeline)
        expect(badge).to_have_text(word)
        expect(page.locator("#notices")).to_contain_text(notice)
        expect(page.locator("header .good")).to_have_count(0)
    site.publish()
    expect(page.locator("header .good")).to_contain_text("Live")


def test_most_events_rejected_is_a_red_banner(serve, page):
    serve(pets().send(*[{"y_pred": "cat"}] * 30))
    banner = page.locator("#notices .bad")
    expect(banner).to_contain_text("Most events are rejected. Topic events: 30 of 50 events")
    expect(banner).to_contain_text("is read again by itself")
    expect(page).to_have_title("Rejecting: pets · streameval")


def test_a_few_rejects_are_only_a_warning(serve, page):
    serve(pets().send({"y_pred": "cat"}))
    expect(page.locator("#warnings")).to_contain_text("many_rejects")
    expect(page.locator("#notices")).to_be_empty()


def test_after_a_mended_flag_it_shows_the_events_that_were_rejected(serve, page, tmp_path):
    with Rig(tmp_path, prediction_field="answer") as first:
        first.send(*events("cat", "cat", 30))
    with Rig(tmp_path, first.kafka) as mended:
        serve(mended.wait(2))
        expect(page.locator("#events .value")).to_have_text("30")
        expect(page.locator("#notices")).to_be_empty()


def test_waiting_predictions_are_not_called_no_events(look, page):
    look(JoinRig().send(*(prediction(number, "a") for number in range(2000))))
    expect(page.locator("#welcome h2")).to_have_text("Waiting for labels")
    expect(page.locator("#welcome")).to_contain_text("2,000 predictions")


def test_labels_that_wait_too_hint_at_the_ids(serve, page):
    site = serve(JoinRig().label(label("x", "a")))
    expect(page.locator("#welcome h2")).to_have_text("Waiting for predictions")
    site.rig.send(prediction(1, "a"))
    site.publish()
    expect(page.locator("#welcome")).to_contain_text("1 label is waiting too")


def test_unlabelled_traffic_is_not_called_no_events(look, page):
    look(Rig(allow_unlabelled=True).send(*events(None, "a", 3)))
    expect(page.locator("#welcome")).to_contain_text("3 predictions, and none has a label")


@pytest.mark.parametrize("wanted", ["zoo", ""])
def test_without_the_service_no_model_gets_anothers_numbers(serve, page, complaints, wanted):
    site = serve(pets().send(*events("a", "a", model="zoo")), "#model=pets")
    picker = page.get_by_label("Model", exact=True)
    expect(page.locator("#accuracy .value")).to_have_text("70.0%")
    site.close()
    picker.select_option(wanted)
    expect(page.locator("main")).to_contain_text("until the service answers")
    expect(page.locator("#accuracy")).to_have_count(0)
    expect(picker).to_have_value(wanted)
    site.open()
    expect(page.locator("main")).to_contain_text("100.0%")
    complaints[:] = [text for text in complaints if "net::ERR_CONNECTION" not in text]
