"""`-h` is short and its examples work, `--help` is whole, and one line serves three commands."""

import re
import shlex

import pytest

from streameval.cli.main import commands
from streameval.config.config import Config
from streameval.config.explain_command import explain_flags
from tests.services.program import call
from tests.services.topics import pairs

each_command = pytest.mark.parametrize("name", list(commands.commands))
KEYS = (
    *("exact-labels", "truth-alias", "prediction-alias", "logits", "alertmanager-url"),
    *("min-accuracy", "min-recall", "min-precision", "alert-window", "max-label-gap", "page-url"),
)


def listed(name, help_flag):
    sections = call(name, help_flag).stdout.partition(":\n")[2]
    return re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", sections)


def examples(name):
    text = call(name, "-h").stdout.replace("\\\n", "")
    return [
        shlex.split(line.partition(">")[0]) for line in re.findall(r"(?m)^  streameval (.*)", text)
    ]


@each_command
def test_the_short_help_fits_a_screen(name):
    lines = call(name, "-h").stdout.splitlines()
    assert (len(lines) <= 28, max(map(len, lines)) <= 80) == (True, True)
    assert 1 <= len(listed(name, "-h")) <= 12
    assert lines[-1].endswith("--help has the rest.")
    assert {words[0] for words in examples(name)} == {name}


@each_command
def test_the_long_help_has_each_flag_once(name):
    declared = [flag for each in commands.commands[name].params for flag in each.opts]
    flags = [flag for flag in declared if flag.startswith("--")]
    assert sorted(listed(name, "--help")) == sorted([*flags, "--help"])


def test_run_has_76_flags_at_most():
    assert len(listed("run", "--help")) <= 76


def test_the_commands_are_in_the_order_of_need_and_none_is_cut_short():
    text = call("-h").stdout.partition("Commands:")[2]
    assert re.findall(r"(?m)^  (\w+)  ", text)[:5] == ["demo", "check", "run", "rules", "evaluate"]
    assert "..." not in text


@pytest.fixture
def local_examples(kafka, tmp_path, monkeypatch):
    """Give a command's examples, with this test's broker, topics and files."""
    monkeypatch.chdir(tmp_path)
    topics = {name: kafka.create() for name in ("predictions", "labels", "tallies")}
    labels = ["cat", "dog"] * 10
    unlabelled = [{"y_pred": label} for label in labels]
    rows = [f"{row},2026-01-01T10:00:{row:02}Z,{label}" for row, label in enumerate(labels)]
    for file, field in (("predictions.csv", "y_pred"), ("labels.csv", "y_true")):
        (tmp_path / file).write_text("\n".join([f"id,time,{field}", *rows]))
    (tmp_path / "test.csv").write_text("y_true,y_pred\ncat,cat\ndog,dog\n")
    ours = {**topics, "localhost:9092": kafka.address, "workers": kafka.new_name()}

    def of(name):
        kafka.send(topics["predictions"], unlabelled if name == "sample" else pairs(labels, labels))
        return [[ours.get(word, word) for word in words] for words in examples(name)]

    return of


@pytest.mark.parametrize("name", ["check", "rules", "evaluate", "sample", "send"])
def test_the_examples_work(name, local_examples):
    for words in local_examples(name):
        done = call(*words)
        assert done.returncode == 0, (words, done.stderr)


@pytest.mark.parametrize("name", ["demo", "run", "explain", "simulate", "tally"])
def test_the_other_examples_are_understood(name):
    for words in examples(name):
        commands.commands[name].make_context(name, words[1:])


#: These are the flags of `run` for a join. The few others exclude one of these.
VALUES = """
--schema-registry {registry} --client auto -X client.id=a --kafka-config {properties}
--truth-field y_true --prediction-field y_pred --time-field ts --time-zone Europe/Berlin
--model-field model --model m --version-field version --where region=eu --weight-field weight
--value-field amount --missing-prediction reject --classes cat,dog --no-multi-label --ignore-case
--text-labels --score-field score --positive cat --threshold 0.5 --at-fpr 0.1 --at-precision 0.9
--id-field id --labels-id-field id --join-horizon 1d --join-max-events 1000
--join-time later --default-label dog --window 1h --confidence-level 0.9 --segment region
--champion v1 --compare-by accuracy --drift --drift-step 1m --baseline-period 1d --baseline-tag a
--false-alarm-period 60d --min-change 0.02 --config min-accuracy=0.9 --max-classes 10
--max-segment-values 10 --max-rejected 0.1 --max-models 10 --max-state-size 100MB --retire-after 30d
--listen 127.0.0.1:1 --state --state-dir {state} --checkpoint-interval 1m --resume-by-time
--stall-timeout 1m --start earliest --log-level info --watch-class cat
"""


@pytest.mark.parametrize("name", ["check", "rules"])
def test_each_flag_of_run_means_the_same(name):
    ours = {option.name: option.to_info_dict() for option in commands.commands[name].params}
    for option in commands.commands["run"].params:
        assert ours[option.name] == option.to_info_dict()


def test_the_line_of_a_service_serves_check_and_rules(kafka, registry, tmp_path):
    predictions, labels = kafka.create(), kafka.create()
    shared = {"id": "a", "ts": 1_767_225_600, "region": "eu", "weight": 1, "amount": 5}
    made = {"y_pred": "cat", "score": 0.9, "model": "m", "version": "v1"}
    kafka.send(predictions, [shared | made])
    kafka.send(labels, [shared | {"y_true": "cat"}])
    (properties := tmp_path / "client.properties").write_text("client.rack=r\n")
    values = VALUES.format(registry=registry.url, properties=properties, state=tmp_path / "state")
    line = ["--brokers", kafka.address, "--topic", predictions, "--labels-topic", labels]
    check, rules = (call(name, *line, *values.split()) for name in ("check", "rules"))
    assert (check.returncode, rules.returncode) == (0, 0), check.stderr + rules.stderr
    assert ("join: 1 pairs" in check.stdout, "< 0.9" in rules.stdout) == (True, True)
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("key", KEYS)
def test_a_key_that_is_given_as_a_flag(key):
    done = call("run", f"--{key}=hunter2")
    assert (done.returncode, f"write --config {key}=" in done.stderr) == (2, True)
    assert "hunter2" not in done.stderr
    assert f"\n  {key}=" in call("run", "--help").stdout


def test_a_key_on_the_line_beats_the_variable_and_the_file(save):
    table = save("y_true,y_pred\ncat,0\ndog,1\n", "a.csv")
    file = save('prediction-alias = ["0=dog", "1=cat"]', "a=b.toml")
    keys = "--config", "prediction-alias=0=cat", "--config", "prediction_alias=1=dog"
    line = "evaluate", table, "--fail-under", "accuracy=1"
    variable = {"STREAMEVAL_PREDICTION_ALIAS": "0=dog,1=cat"}
    assert call(*line, "--config", file).returncode == call(*line, env=variable).returncode == 1
    assert call(*line, *keys, "--config", file, env=variable).returncode == 0


@pytest.mark.parametrize(
    ("pair", "says"),
    [
        ("logit=hunter2", "--config can't set 'logit'; did you mean logits?"),
        ("logits=hunter2", "logits: must be true or false"),
        ("class-window=3h", "class-window must be one of the windows"),
        ("schema-registry=http://me:hunter2@127.0.0.1", "--schema-registry is for reading a topic"),
    ],
)
def test_a_bad_key_on_the_line(pair, says):
    table = "ts,y_true,y_pred\n2026-01-01T10:00:00Z,a,a\n"
    done = call("evaluate", "-", "--format", "prometheus", "--config", pair, input=table)
    assert (done.returncode, says in done.stderr, "hunter2" in done.stderr) == (2, True, False)


def test_the_command_in_an_alert_has_the_keys():
    config = Config.of(topic=("t",), exact_labels=True, truth_alias=("NA=",))
    words = "--topic t --config exact-labels=true --config truth-alias=NA="
    assert explain_flags(config) == tuple(words.split())
