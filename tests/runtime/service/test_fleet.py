"""One service for unlike topics and models, and changing its settings while it runs."""

import signal
from functools import partial
from random import Random

import pytest

from streameval.config.sources import load
from streameval.errors import UsageError
from streameval.runtime.service.service import Service
from tests.fake_kafka import NOW, FakeClock, FakeKafka
from tests.join.rig import JoinRig, label, prediction
from tests.reports import differences
from tests.rig import Rig
from tests.services.program import call
from tests.state.fixtures import stored

FLEET = """
window = ["5m"]

[topics.mail]
truth-field = "review.verdict"
prediction-field = "guess"
where = "env=prod"

[topics.payments]
labels-topic = "chargebacks"
model = "fraud"
score-field = "p"
join-horizon = "1m"
default-label = "ok"

[topics.chargebacks]
truth-field = "outcome"

[topics.ads]
labels-topic = "clicks"

[models."*"]
aliases = { legit = "ham" }

[models."spam-*"]
window = ["1h", 10]
ignore-case = true
segment = "lang"

[models.spam-eu]
window = "2h"
aliases = { junk = "spam" }

[models.fraud]
positive = "fraud"
"""


class FileRig(Rig):
    def __init__(self, directory, text, cluster=None):
        directory.mkdir(exist_ok=True)
        self._path = directory / "fleet.toml"
        self._read = partial(load, {}, {}, str(self._path))
        self._write(text)
        self.start(self._read(), cluster)

    def reload(self, text):
        """Tells whether it took the settings."""
        self._write(text)
        self.service.reloads.append(self._read)
        self.step()
        return bool(self.scrape().value("config_last_reload_successful"))

    def _write(self, text):
        common = 'brokers = "fake"\nstart = "earliest"\nstate-dir = "state"\n'
        self._path.write_text(common + text)


def mail(model, truth, guess, **more):
    return {"model": model, "review": {"verdict": truth}, "guess": guess, "env": "prod", **more}


def test_each_topic_and_model_has_its_own_settings(tmp_path):
    with FileRig(tmp_path, FLEET) as rig:
        events = [mail(name, "JUNK", "spam", lang="de") for name in ("spam-eu", "spam-us", "other")]
        rig.send(*events, mail("spam-us", "legit", "ham"), mail("qa", 1, 1, env="qa"), topic="mail")
        models = rig.document()["models"]
    windows = {name: list(model["windows"])[:-1] for name, model in models.items()}
    assert windows == {
        "fraud": ["5m"],
        "other": ["5m"],
        "spam-eu": ["2h"],
        "spam-us": ["1h", "last_10"],
    }
    assert [rig.report(name).classes for name in ("spam-eu", "spam-us", "other")] == [
        ["spam"],
        ["ham", "junk", "spam"],
        ["JUNK", "spam"],
    ]
    assert models["spam-eu"]["segments"]["lang"]["de"]["windows"]["all"]["events"] == 1
    assert models["other"]["segments"] == {}
    assert "join" not in models["other"]
    assert rig.ignored == 1


def test_joins_keep_their_ids_and_settings_apart(tmp_path):
    with FileRig(tmp_path, FLEET) as rig:
        rig.send(*(prediction(n, "fraud", p=0.9, ts=NOW - 9) for n in (1, 2)), topic="payments")
        rig.send(*(prediction(n, 1, ts=NOW - 9) for n in (1, 2)), topic="ads")
    with FileRig(tmp_path, FLEET) as rig:
        rig.send({"id": 1, "outcome": "fraud"}, topic="chargebacks").send(
            label(2, 0), topic="clicks"
        )
        rig.wait(120)
    assert rig.report("fraud").confusion.tolist() == [[1, 0], [1, 0]]
    assert rig.report("ads").confusion.tolist() == [[0, 1], [0, 0]]
    assert not rig.scrape().find("roc_auc", model="ads")


def test_a_join_that_moves_into_a_table_keeps_what_waits(tmp_path):
    with JoinRig(tmp_path / "state", topic=("ads",), labels_topic=("clicks",)) as rig:
        rig.send(prediction(1, 1))
    with FileRig(tmp_path, FLEET) as rig:
        assert rig.send(label(1, 1), topic="clicks").report("ads").events == 1


def test_pairs_beside_a_join_are_watched_for_shifts(tmp_path):
    events = [mail("m", n % 2, n % 2 * (n < 3000), ts=NOW - 500 + n / 10) for n in range(4000)]
    with FileRig(tmp_path, FLEET) as rig:
        rig.send(prediction(1, 1), topic="ads").send(*events, topic="mail")
    assert any(shift["frozen"] for shift in rig.document()["models"]["m"]["shifts"])


def test_one_models_way_to_read_labels_is_not_anothers(tmp_path):
    text = 'topic = "events"\nignore-case = true\n'
    text += "[models.codes]\ntext-labels = true\nignore-case = false"
    with FileRig(tmp_path, text) as rig:
        for name in ("codes", "else"):
            rig.send(*({"model": name, "y_true": code, "y_pred": "a"} for code in ("250.10", "A")))
    assert rig.report("codes").classes == ["250.10", "A", "a"]
    assert (rig.report("else").classes, rig.rejected) == (["a"], {"invalid_label": 1})


def test_a_file_is_read_as_its_topic_is(tmp_path, evaluate):
    (tmp_path / "fleet.toml").write_text(FLEET)
    text = "review.verdict,guess,env\nlegit,ham,prod\nspam,ham,qa\n"
    done = evaluate(text, "--config", tmp_path / "fleet.toml", "--topic", "mail")
    assert (list(done.report["models"]), done.all["accuracy"]) == (["mail"], 1)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            "[topics.t]\ntruth-feild = 'a'",
            "[topics.t] unknown key 'truth-feild'; did you mean truth-field",
        ),
        (
            "[topics.t]\nwindow = '5m'",
            "[topics.t] unknown key 'window'; it belongs in [models.NAME]",
        ),
        ("[topics.prod.t]\nmodel = 'a'", "put a name that has a dot in quotes"),
        ("[topics.t]\nmodel = 'a'\nwhere = 'env'", "[topics.t] where: --where 'env'"),
        ("[topics.t]\nlabels-topic = 'l'\njoin-horizon = 'long'", "[topics.t] join-horizon: "),
        ("[topics.t]\ndefault-label = 0", "[topics.t] default-label: --default-label needs a join"),
        ("[topics.t]\nlabels-topic = 'l'\ndefault-label = 0", "needs --join-horizon"),
        (
            "[topics.t]\njoin-max-events = 'many'",
            "[topics.t] join-max-events: must be a whole number",
        ),
        ("[topics.t]\n[models.'a-*']\nclasses = 'a'\nwindow = 'soon'", '[models."a-*"] window: '),
        ("[topics.t]\n[models.a]\nclasses = 'x'\npositive = 'y'", "[models.a] classes positive: "),
        ("[topics.t]\n[models.a]\nbaseline = 'absent.json'", "[models.a] baseline: can't read"),
        ("[topics.t]\n[models.'*a*b*c*']", "use up to 3 stars"),
        ("topics.t = 1", "[topics.t] must be a table"),
        (
            "[topics.a]\nlabels-topic = 'l'\n[topics.b]\nlabels-topic = 'l'\njoin-horizon = '1h'",
            "[topics.a] and [topics.b] share the labels of l, and differ in join-horizon",
        ),
    ],
)
def test_an_error_names_the_file_the_table_and_the_key(tmp_path, text, says):
    (tmp_path / "fleet.toml").write_text("brokers = 'fake'\n" + text)
    with pytest.raises(UsageError) as caught:
        Service(load({}, {}, str(tmp_path / "fleet.toml")), FakeKafka(), FakeClock())
    assert str(caught.value).startswith(str(tmp_path / "fleet.toml"))
    assert says in str(caught.value)


def test_globs_that_clash_for_one_model_cost_it_only_the_broader(tmp_path, caplog):
    text = 'topic = "events"\n[models."spam-*"]\nclasses = "a,b"\n[models."*-eu"]\npositive = "c"'
    with FileRig(tmp_path, text) as rig:
        assert (
            rig.send({"model": "spam-eu", "y_true": "a", "y_pred": "a"}).report("spam-eu").events
            == 1
        )
    assert '[models."*-eu"] is left out for model' in caplog.text


VERSIONS, JOIN = '[topics.a]\nversion-field = "v"\n', '[topics.b]\nlabels-topic = "l"\n'
STAGES = [
    "[topics.a]",
    VERSIONS + '[models.m]\nwindow = "1m"\nchampion = "1"',
    VERSIONS + JOIN + '[models."*"]\nignore-case = true',
    'max-models = 2\n[topics.a]\nwhere = "v=1"\n' + JOIN + 'join-time = "prediction"',
    '[topics.a]\nchallenger-field = "q"\n[models.m]\nsegment = "v"\nbaseline-tag = "new"',
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_reload_gives_what_a_restart_would(tmp_path, seed):
    random, clusters = Random(seed), (FakeKafka(), FakeKafka())
    reloaded = FileRig(tmp_path / "reloaded", STAGES[0], clusters[0])
    for number, text in enumerate(random.choices(STAGES, k=6)):
        for topic in "abl":
            events = [
                {"id": n, "ts": NOW - 200 + n / 10, "model": "m", "v": random.choice((1, 2))}
                | {key: random.choice("aAb") for key in ("y_true", "y_pred", "q")}
                for n in range(300 * number, 300 * number + 300)
            ]
            for cluster in clusters:
                cluster.write(topic, events)
        assert reloaded.reload(text)
        with FileRig(tmp_path / "restarted", text, clusters[1]) as restarted:
            ours, theirs = (stored(rig.catch_up().document()) for rig in (reloaded, restarted))
        assert list(differences(ours, theirs, 1e-9)) == list(differences(theirs, ours, 1e-9)) == []
        assert ours["models"]
    reloaded.service.close()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[topics.a", "not valid TOML"),
        ("ignore-case = true\n[topics.a]\nwhere = 'x'", "[topics.a] where"),
        ("ignore-case = true\nlisten = '1'\n[topics.a]", "a change of listen needs a restart"),
        ("kafka = {'sasl.password' = 'hunter2'}\n[topics.a]", "a change of kafka needs a restart"),
        ("ignore-case = true\n[topics.mirror]", "has counted topic a, and not mirror"),
    ],
)
def test_a_refused_reload_changes_nothing(tmp_path, caplog, text, says):
    event = {"y_true": "A", "y_pred": "a"}
    with FileRig(tmp_path, "[topics.a]") as rig:
        assert not rig.send(event).reload(text)
        assert rig.send(event).report("a").confusion.tolist() == [[0, 2], [0, 0]]
        assert rig.reload("[topics.a]")
    assert says in caplog.text
    assert "hunter2" not in caplog.text


def test_sighup_on_a_real_broker(kafka, launch, tmp_path):
    first, second, path = kafka.create(), kafka.create(partitions=2), tmp_path / "fleet.toml"
    kafka.send(first, [{"y_true": 1, "y_pred": 1}] * 500)
    kafka.send(second, [{"a": 1, "b": 0, "c": 1}, {"a": 0, "b": 1, "c": 0}] * 150)
    common = f'brokers = "{kafka.address}"\nstate-dir = "state"\n'
    common += f'[topics."{first}"]\n'
    path.write_text(common)
    run = launch("run", "--config", path)
    run.counted(first, 500)
    path.write_text(common + "oops")
    run.process.send_signal(signal.SIGHUP)
    run.wait(lambda: run.scrape().value("config_last_reload_successful") == 0)
    fields = 'truth-field = "a"\nprediction-field = "b"\nchallenger-field = "c"\nmodel = "m"'
    path.write_text(f'{common}[topics."{second}"]\n{fields}')
    run.process.send_signal(signal.SIGHUP)
    kafka.send(first, [{"y_true": 1, "y_pred": 1}] * 500)
    run.counted("m/c", 300)
    run.counted(first, 1000)
    assert run.ready().scrape().value("config_last_reload_successful") == 1
    assert "challenger '1'" in call("check", "--config", path).stdout
    run.saved()
    run.stop(signal.SIGKILL)
    again = launch("run", "--config", path).ready()
    assert again.scrape().value("comparison_wins") == 300
    assert again.scrape().value("comparison_verdict", verdict="better") == 1
