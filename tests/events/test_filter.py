"""--where"""

import pytest

from streameval.config.sources import load
from streameval.errors import UsageError
from tests.fake_kafka import Message
from tests.join.rig import JoinRig, label, prediction
from tests.rig import Rig

VALUES = ["prod", " prod ", "PROD", "test", 1, "1.0", True, None, "", {"a": 1}]


@pytest.mark.parametrize(
    ("where", "more", "kept"),
    [
        (["env=prod"], {}, [0, 1]),
        (["env=prod"], {"ignore_case": True}, [0, 1, 2]),
        (["env=true"], {}, [4, 5, 6]),
        (["env=1.0"], {"text_labels": True}, [5]),
        (["env=prod", "env=test"], {}, [0, 1, 3]),
        (["env!=prod", "env!=1"], {}, [2, 3, 7, 8, 9, 10]),
        (["env="], {}, [7, 8, 9, 10]),
        (["env=prod", "y_true!=0"], {}, [1]),
    ],
)
def test_values_compare_as_labels_do(where, more, kept):
    events = [{"env": value} for value in VALUES] + [{}]
    rig = Rig(where=tuple(where), **more)
    rig.send(*(event | {"y_true": number, "y_pred": number} for number, event in enumerate(events)))
    assert rig.report().classes == list(map(str, kept))
    assert (rig.ignored, rig.rejected) == (len(events) - len(kept), {})
    assert rig.scrape().value("ignored_messages_total") == rig.ignored


def test_what_is_ignored_is_never_rejected_and_makes_no_model():
    rig = Rig(where=("a.kind=result",), max_models=1)
    rig.send(
        {"a": {"kind": "ping"}, "model": "x", "ts": "soon"},
        {"a": {"kind": "result"}, "y_true": 1, "y_pred": 1},
    )
    assert (list(rig.snapshot().models), rig.ignored, rig.rejected) == (["events"], 1, {})


def test_a_header():
    event = {"y_true": 1, "y_pred": 1}
    rig = Rig(where=("@header.env=prod",))
    rig.send(
        Message(event, headers=(("env", b"prod"),)),
        Message(event, headers=(("env", b"qa"),)),
        event,
    )
    assert (rig.report().events, rig.ignored) == (1, 2)


@pytest.mark.parametrize("topic", ["labels", "events"])
def test_a_joins_labels_need_not_have_the_field(topic):
    rig = JoinRig(where=("env=prod",), labels_topic=(topic,))
    rig.send(prediction(1, "a", env="prod"), prediction(2, "a", env="qa"))
    rig.send(label(1, "a"), label(2, "a"), topic=topic)
    assert (rig.report().events, rig.ignored) == (1, 1)


def test_a_filter_that_lets_nothing_pass_is_logged(caplog):
    Rig(where=("evn=prod",)).send(*[{"env": "prod", "y_true": 1, "y_pred": 1}] * 1000)
    assert "--where has left out all 1000 events" in caplog.text


def test_files(evaluate):
    text = 'y_true,y_pred,city\na,a,"Paris, TX"\na,b,Rome\n,,Rome\n'
    done = evaluate(text, "--where", "city=Paris, TX")
    assert (done.all["events"], done.report["ignored"], done.report["rejected"]) == (1, 2, {})
    assert "none of the 3 rows matches --where" in evaluate(text, "--where", "city=Oslo").stderr
    assert "no column has the where town" in evaluate(text, "--where", "town=Rome").stderr


def test_a_list_of_conditions():
    assert load({}, {"STREAMEVAL_WHERE": "a=1,2,b!=3"}, None).reading.where == ("a=1,2", "b!=3")


@pytest.mark.parametrize("text", ["env", "=prod", "env==prod", "age>=18", "env=~p.*"])
def test_what_is_no_condition(text):
    with pytest.raises(UsageError, match="write FIELD=VALUE or FIELD!=VALUE"):
        Rig(where=(text,))
