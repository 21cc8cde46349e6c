"""`streameval run` against the real broker."""

import time

from tests.oracle import TEXTBOOK, close
from tests.services.program import fetch
from tests.services.topics import pairs

GOOD = {"y_true": 1, "y_pred": 1}


def test_the_textbook_example_from_kafka_to_promql(kafka, service, prometheus, client):
    topic = kafka.create(partitions=3)
    kafka.send(topic, pairs(*TEXTBOOK))
    run = service(topic, "--client", client).ready()
    assert run.window(topic, "5m")["confusion"] == [[5, 1], [2, 2]]
    server = prometheus(run)

    def ask(name, labels=""):
        return server.value(f'streameval_{name}{{model="{topic}",window="5m",{labels}}}')

    assert ask("accuracy") == 0.7
    cell = 'true_class="{}",predicted_class="{}"'
    matrix = [[ask("window_confusion_events", cell.format(t, p)) for p in "01"] for t in "01"]
    assert matrix == [[5, 1], [2, 2]]
    names = ["recall", "precision", "f1", "specificity"]
    names += ["false_positive_rate", "false_negative_rate"]
    ones = [ask(f"class_{name}", 'class="1"') for name in names]
    zeros = [ask(f"class_{name}", 'class="0"') for name in names[:3]]
    assert ones == close([2 / 4, 2 / 3, 4 / 7, 5 / 6, 1 / 6, 2 / 4])
    assert zeros == close([5 / 6, 5 / 7, 10 / 13])
    assert run.stop() == 0


def test_real_predictions_through_kafka(kafka, service, real_data):
    data, topic = real_data("imagenet_val"), kafka.create(partitions=4)
    kafka.send(topic, pairs(data["y_true"], data["y_pred"]), {"compression.type": "zstd"})
    window = service(topic).ready().window(topic, "1h")
    assert (window["events"], len(window["classes"])) == (50_000, 1000)
    assert (window["macro"]["f1"], window["mcc"]) == close((0.7204824837, 0.7270727933))


def test_many_topics_and_models_live(kafka, service):
    first, second = kafka.create(), kafka.create(partitions=2)
    run = service(first, "--topic", second).ready()
    kafka.send(first, [GOOD, {**GOOD, "model": "shared"}])
    kafka.send(second, [{"actual": "a", "predicted": "b", "model": "shared"}])
    assert run.counted("shared", 2)["classes"] == ["1", "a", "b"]
    assert run.counted(first, 1)["classes"] == ["1"]
    scrape = run.scrape()
    assert [scrape.value("consumed_messages_total", topic=t) for t in (first, second)] == [2, 1]
    assert scrape.total("kafka_consumer_lag_messages") == 0


def test_rejects_are_counted_and_logged_once_with_their_place(kafka, service):
    topic = kafka.create()
    kafka.send(topic, [GOOD, None, {"y_true": 1, "y_pred": 0.73}, *[b"oops"] * 5000, GOOD])
    run = service(topic).ready()
    assert run.window(topic)["events"] == 2
    assert run.report()["rejected"] == {"tombstone": 1, "invalid_label": 1, "malformed": 5000}
    assert run.scrape().value("rejected_events_total", reason="malformed") == 5000
    lines = [line for line in run.log().splitlines() if "rejected topic" in line]
    assert len(lines) == 3
    run.wait(lambda: "many_rejects" in run.log())
    assert any(f"{topic} partition 0 offset 2" in line and "score" in line for line in lines)


def test_where_reading_starts(kafka, service):
    topic, two_hours_ago = kafka.create(partitions=2), int(time.time() - 7200) * 1000
    for partition in (0, 1):
        kafka.send(topic, [GOOD] * 10, partition=partition, timestamp=two_hours_ago)
    kafka.send(topic, [GOOD] * 3, partition=0)
    by_time = service(topic, "--window", "1h")
    by_count = service(topic, "--window", "5")
    earliest = service(topic, "--window", "1h", "--start", "earliest")
    latest = service(topic, "--window", "1h", "--start", "latest")
    runs = [run.ready() for run in (by_time, by_count, earliest, latest)]
    kafka.send(topic, [GOOD], partition=1)
    for run, events in zip(runs, (4, 11, 24, 1), strict=True):
        run.counted(topic, events)
    assert by_time.window(topic, "1h")["coverage"] == 1
    assert latest.window(topic, "1h")["coverage"] < 0.02
    assert earliest.scrape().value("late_events_total") == 20


def test_a_missing_topic_gets_one_line_and_is_read_once_it_exists(kafka, service):
    topic = kafka.new_name()
    run = service(topic, "--start", "latest").listening()
    run.wait(lambda: "does not exist; check its name" in run.log())
    run.wait(lambda: b"does not exist" in fetch(run.url + "/readyz")[1])  # the log is ahead of it
    assert (run.status("/readyz"), run.scrape().value("kafka_up")) == (503, 1)
    assert kafka.partitions(topic) == 0
    kafka.send(kafka.create(topic), [GOOD] * 3)
    run.counted(topic, 3)
    assert run.ready().log().count("does not exist") == 1


def test_an_idle_window_empties_by_the_wall_clock(kafka, service):
    topic = kafka.create()
    kafka.send(topic, [GOOD])
    run = service(topic, "--window", "2s", "--start", "earliest")
    run.counted(topic, 1)
    run.wait(lambda: run.window(topic, "2s")["events"] == 0)
    assert run.window(topic, "2s")["accuracy"] is None
