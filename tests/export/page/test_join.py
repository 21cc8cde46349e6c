import pytest
from playwright.sync_api import expect

from tests.fake_kafka import NOW
from tests.join.rig import DAY, JoinRig, label, prediction


def test_predictions_show_before_any_label(page, show):
    rig = JoinRig().send(*(prediction(n, "<b>"[: 1 + 2 * (n > 0)], ts=NOW - 30) for n in range(4)))
    show(rig)
    expect(page.locator("#predicted tbody tr").first).to_contain_text("<b>375.0%")
    show(rig.label(label(0, "<")))
    page.reload()
    expect(page.locator("#join")).to_contain_text("25.0%")
    expect(page.locator("#delays tbody tr").first).to_contain_text("1 minute25.0%")


def late_labels(directory=None):
    """Ten predictions of two days ago, and ten of just now that have no label.

    Of the old ones, two were labelled after 30 seconds, five after ten hours and one after thirty.
    """
    rig, then = JoinRig(directory, window=("5m", "7d")), NOW - 2 * DAY
    rig.send(*(prediction(number, "a", ts=then) for number in range(10)))
    delays = [30] * 2 + [10 * 3600] * 5 + [30 * 3600]
    rig.label(*(label(number, "a", ts=then + delay) for number, delay in enumerate(delays)))
    return rig.send(*(prediction(number, "a", ts=NOW - 1) for number in range(10, 20)))


#: The delay, the share of all so far, the share of those that old, and how many those are.
DELAYS = ["1 minute10.0% 20.0% 10", "1 day35.0% 70.0% 10", "3 days40.0% none is that old0"]


@pytest.mark.parametrize("window", ["7d", "all"])
def test_it_tells_what_share_is_labelled_after_a_day(page, serve, window):
    serve(late_labels(), f"#window={window}")
    expect(page.locator("#delays tbody tr")).to_have_text(DELAYS)


def test_the_delays_are_those_of_the_window(page, serve):
    serve(late_labels().label(label(10, "a", ts=NOW)), "#window=5m")
    expect(page.locator("#delays tbody tr").first).to_contain_text("1 second10.0%")
    expect(page.locator("#delays tbody tr")).to_have_count(2)


def test_the_delays_outlast_a_restart(page, serve, tmp_path):
    with late_labels(tmp_path):
        pass
    with JoinRig(tmp_path, window=("5m", "7d")) as restarted:
        serve(restarted, "#window=all")
        expect(page.locator("#delays tbody tr")).to_have_text(DELAYS)
