"""A broker with an authorizer, and users who have just the ACLs that the docs list."""

import pytest

from tests.services.acls import Acls, authorizer, documented
from tests.services.program import call, fetch, invoke
from tests.services.topics import pairs
from tests.services.waiting import free_port


@pytest.fixture(scope="module")
def acls(own_broker):
    address = f"127.0.0.1:{free_port()}"
    return Acls(own_broker(authorizer(address)).address, address)


@pytest.fixture
def topic(acls):
    name = acls.topics.create(partitions=2)
    acls.topics.send(name, pairs("aab", "abb"))
    return name


def lacks(right, kind, name):
    return f"lacks the right {right} on {kind} {name};"


def test_run_and_check_need_only_the_topic(acls, topic, launch, client):
    granted = documented("run", TOPIC=topic)
    assert granted == [("Read", "topic", topic), ("Describe", "topic", topic)]
    flags = [*acls.flags(acls.user(granted)), "--topic", topic, "--client", client]
    run = launch("run", *flags).ready()
    acls.topics.send(topic, pairs("b", "b"))
    assert run.counted(topic, 4)["confusion"] == [[1, 1], [0, 2]]
    assert "events counted: 4" in invoke("check", *flags).stdout
    assert "ERROR" not in run.log()


def test_send_names_each_acl_and_needs_no_other(acls, save, client):
    topic, user = acls.topics.create(), acls.user([])
    flags = [save("id,label\n1,a\n"), *acls.flags(user), "--topic", topic, "--client", client]
    for right in reversed(documented("send", TOPIC=topic)):
        done = call("send", *flags)
        assert (done.returncode, done.stdout) == (1, f"rows that topic {topic} took: 0\n")
        assert lacks(*right) in done.stderr
        acls.grant(user, [right])
    assert call("send", *flags).stdout == f"rows that topic {topic} took: 1\n"


def test_run_names_each_acl_until_it_is_granted(acls, topic, launch, client):
    user = acls.user([])
    flags = [*acls.flags(user), "--topic", topic, "--client", client, "--group", topic]
    run = launch("run", *flags, "--checkpoint-interval", "1s").listening()
    needed = [("Describe", "topic", topic), ("Read", "topic", topic)]
    for right in needed + documented("run --group", GROUP=topic):
        run.wait(lambda right=right: lacks(*right) in run.log())
        done = invoke("check", *flags)
        assert done.returncode == 1
        assert lacks(*right) in done.stderr
        assert run.status("/healthz") == 200
        if right in needed:
            assert lacks(*right) in fetch(run.url + "/readyz")[1].decode()
        acls.grant(user, [right])
    run.counted(topic, 3)
    run.wait(lambda: sum(acls.topics.committed(topic).values()) == 3)
    assert invoke("check", *flags).returncode == 0


def test_a_topic_without_its_acls_holds_up_no_other(acls, topic, launch, client):
    acls.topics.send(closed := acls.topics.create(), pairs("ab", "ab"))
    user = acls.user(documented("run", TOPIC=topic))
    flags = [*acls.flags(user), "--topic", topic, "--topic", closed, "--client", client]
    run = launch("run", *flags).listening()
    for counted, right in enumerate(("Describe", "Read"), 4):
        run.wait(lambda right=right: lacks(right, "topic", closed) in run.log())
        acls.topics.send(topic, pairs("b", "b"))
        run.counted(topic, counted)
        assert lacks(right, "topic", closed) in fetch(run.url + "/readyz")[1].decode()
        acls.grant(user, [(right, "topic", closed)])
    run.counted(closed, 2)


def test_an_empty_topic_that_may_not_be_read_is_not_ready(acls, launch, client):
    topic = acls.topics.create()
    flags = [*acls.flags(acls.user([("Describe", "topic", topic)])), "--topic", topic]
    run = launch("run", *flags, "--client", client).listening()
    run.wait(lambda: lacks("Read", "topic", topic) in run.log())
    assert run.status("/readyz") == 503


def test_a_worker_names_each_acl_until_it_is_granted(acls, topic, launch):
    """At the end it has the documented ACLs and no others, and so has its reader."""
    names = {"TOPIC": topic, "TALLIES": f"{topic}-tallies", "GROUP": "workers"}
    output, user = names["TALLIES"], acls.user(documented("run", **names))
    shared = ["--tallies-topic", output, "--group", "workers"]
    flags = [*acls.flags(user), "--topic", topic, *shared]
    needed = [
        ("Describe", "topic", output),
        ("Write", "topic", output),
        ("Write", "transactional id", "workers-*"),
        ("Read", "group", "workers"),
    ]
    assert {*needed, *documented("run", **names)} == set(documented("tally", **names))
    refusals = invoke("check", *flags).stderr
    assert [lacks(*right) in refusals for right in needed] == [True, False, True, True]

    worker = launch("tally", *flags).listening()
    for right in needed:
        worker.wait(lambda right=right: lacks(*right) in worker.log())
        assert worker.status("/readyz") == 503
        assert worker.status("/healthz") == 200
        acls.grant(user, [right])
        if right == needed[0]:
            worker.wait(lambda: lacks("Create", "topic", output) in worker.log())
            assert lacks("Create", "topic", output) in invoke("check", *flags).stderr
            acls.topics.create(output)
    assert "rights: none is missing" in invoke("check", *flags).stdout

    reading = documented("run --tallies-topic", **names)
    reading += documented("run --group", GROUP="workers-reader")
    flags = [*acls.flags(acls.user(reading)), *shared]
    assert launch("run", *flags).counted(topic, 3)["confusion"] == [[1, 1], [0, 1]]
    assert invoke("check", *flags).returncode == 0


def test_check_creates_no_topic(acls, topic):
    names = {"TOPIC": topic, "TALLIES": f"{topic}-tallies", "GROUP": topic}
    user = acls.user([*documented("tally", **names), ("Create", "topic", names["TALLIES"])])
    flags = ["--topic", topic, "--tallies-topic", names["TALLIES"], "--group", topic]
    assert invoke("check", *acls.flags(user), *flags).returncode == 0
    assert acls.topics.partitions(names["TALLIES"]) == 0
