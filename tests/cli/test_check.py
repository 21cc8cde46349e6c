import re

import pytest

from tests.decode.test_decoder import GOOD
from tests.decode.test_payloads import change, connect
from tests.decode.test_protobuf import AB, PAIR, proto
from tests.services.program import call
from tests.services.registry import record
from tests.services.topics import pairs


def check(kafka, topic, *more):
    return call("check", "--brokers", kafka.address, "--topic", topic, *more)


def test_it_shows_the_newest_and_changes_nothing(kafka, client):
    topic = kafka.create()
    kafka.send(topic, [*pairs(["old"] * 30, ["old"] * 30), *pairs(["cat", 1], ["dog", 0.7])])
    done = check(kafka, topic, "-n", 2, "--client", client)
    assert (done.returncode, "'old'" in done.stdout) == (0, False)
    assert f"offset 30: model '{topic}', truth 'cat', prediction 'dog'" in done.stdout
    assert "offset 31: REJECTED (invalid_label)" in done.stdout
    assert kafka.committed("streameval") == {}


@pytest.mark.parametrize(
    ("keys", "mends"),
    [
        (("review", "y_pred"), ["--truth-field review.label"]),
        (("y_true", "output"), ["--prediction-field output.label"]),
        (("winner", "label"), ["--truth-field winner.label --prediction-field label",
                               "--truth-field label --prediction-field winner.label"]),
    ],
)  # fmt: skip
def test_its_advice_works(kafka, keys, mends):
    topic, is_plain = kafka.create(), {"y_true", "y_pred", "label"}.__contains__
    labels = ["cat", "dog"] * 5
    kafka.send(topic, [{key: x if is_plain(key) else {"label": x} for key in keys} for x in labels])
    done = check(kafka, topic, "-X", "client.id=hunter2")
    assert (done.returncode, set(re.findall("  add (.*)", done.stdout))) == (2, set(mends))
    assert "hunter2" not in done.stdout + done.stderr
    for mend in mends:
        assert "events counted: 10, rejected: 0" in check(kafka, topic, *mend.split()).stdout


def test_it_gives_no_advice_that_drops_events(kafka):
    topic = kafka.create()
    kafka.send(topic, [{"gold": label, "y_pred": "a"} for label in ("a", "b", None)])
    done = check(kafka, topic)
    assert (done.returncode, "  add " in done.stdout) == (2, False)


def test_it_warns(kafka):
    topic = kafka.create()
    kafka.send(topic, pairs([0, 1] * 5, ["cat", "dog"] * 5))
    printed = check(kafka, topic, "--score-field", "proba").stdout
    assert "WITHHELD disjoint_classes" in printed
    assert "field_never_found" in printed


def test_it_knows_every_format(kafka, registry, tmp_path):
    (tmp_path / "e.proto").write_text(proto(PAIR))
    avro = registry.writer(record(y_true="string", y_pred="string"))(GOOD)
    framed = registry.register_proto(proto(PAIR, "package shop;")) + b"\0" + AB
    topic = kafka.create()
    kafka.send(topic, [GOOD, avro, framed, AB, connect(change("c", None, GOOD))])
    done = check(kafka, topic, "--schema-registry", registry.url, "--proto", tmp_path / "e.proto")
    formats = "Avro; JSON; JSON with Connect's wrapper with Debezium; Protobuf Event; "
    formats += "Protobuf shop.Event"
    assert f"format: {formats}" in done.stdout
    assert done.stdout.count("truth 'a', prediction 'b'") == 5


def test_a_missing_topic(kafka):
    done = check(kafka, kafka.new_name())
    assert (done.returncode, "does not exist" in done.stderr) == (1, True)
