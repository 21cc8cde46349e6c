import pytest

from streameval.cli.help import reference
from streameval.config.sources import load
from streameval.errors import UsageError
from tests.golden import assert_section_current
from tests.services.program import call


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "streameval.toml").write_text(text, encoding=encoding)
        return str(tmp_path / "streameval.toml")

    return write


def test_flag_beats_variable_beats_file(config):
    path = config('model = "file"\nmax-classes = 5\nmax_models = 6\ntopic = "t"')
    variables = {"STREAMEVAL_MODEL": "variable", "STREAMEVAL_MAX_CLASSES": "7"}
    settings = load({"model": "flag"}, {**variables, "STREAMEVAL_CONFIG": path}, None)
    assert (settings.reading.model, settings.counting.max_classes, settings.service.max_models) == (
        "flag",
        7,
        6,
    )
    assert settings.reading.topic == ("t",)


def test_lists(config):
    variables = {"STREAMEVAL_TOPIC": "a, b", "STREAMEVAL_PORT": "tcp://not-a-setting"}
    path = config('window = ["5m", 1000]\nclasses = ["x,y", 1]', "utf-8-sig")
    settings = load({"brokers": ("one,two:1", "[::1]:2")}, variables, path)
    assert settings.reading.topic == ("a", "b")
    assert settings.service.broker_list() == "one:9092,two:1,[::1]:2"
    assert [window.name for window in settings.counting.windows()] == ["5m", "last_1000"]
    assert settings.counting.classes == ("x,y", 1)


def test_kafka_properties_merge(config):
    path = config('[kafka]\nclient.id = "file"\n"check.crcs" = true\nfetch.min.bytes = 1')
    variables = {"STREAMEVAL_KAFKA": "client.id=a,b=c,client.rack=r"}
    assert load({"kafka": ("fetch.min.bytes=2",)}, variables, path).service.kafka == {
        "client.id": "a,b=c",
        "client.rack": "r",
        "check.crcs": "true",
        "fetch.min.bytes": "2",
    }


def test_settings_per_model(config):
    text = 'classes = "a,b"\n[models.pets]\nclasses = ["cat"]\naliases = { kitten = "cat" }'
    spec = load({}, {}, config(text)).engine_spec
    assert (spec.of("pets").labels.classes, spec.of("else").labels.classes) == (
        ("cat",),
        ("a", "b"),
    )
    assert spec.of("pets").labels.shown("kitten") == "cat"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("windows = ['5m']", "unknown key 'windows'; did you mean window"),
        (
            "[models.pets]\nclases = []",
            r"toml: \[models.pets\] unknown key 'clases'; did you mean classes",
        ),
        ("max-classes = 'many'", "max-classes: must be a whole number"),
        ("start = 'now'", "one of window, earliest, latest"),
        ("max-models = 1\nmax_models = 2", "set twice"),
        ("topic = ", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files(config, text, says):
    with pytest.raises(UsageError, match=says):
        load({}, {}, config(text))


def test_another_encoding_is_named(config):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load({}, {}, config("model = 'a'", "utf-16"))


WHERE = ["--brokers", "127.0.0.1:1", "--topic", "t"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--topic", "t"], "--brokers localhost:9092"),
        (["--brokers", "127.0.0.1:1"], "--topic predictions"),
        (["--brokers", "kafka://me:hunter2@host", "--topic", "t"], "HOST:PORT"),
        ([*WHERE, "--topic", "a b"], "letters, digits"),
        ([*WHERE, "--window", "5 minutes"], "--window"),
        ([*WHERE, "--listen", "127.0.0.1:99999"], "--listen"),
        ([*WHERE, "--config", "absent.toml"], "can't read absent.toml"),
        ([*WHERE, "-X", "hunter2"], "name=value"),
        ([*WHERE, "-X", "auto.offset.reset=latest"], "use --start"),
        ([*WHERE, "-X", "no.such=hunter2"], "no.such"),
        ([*WHERE, "-X", "no.such=hunter2", "--client", "kafka-python"], "no.such"),
    ],
)
def test_bad_usage_gets_one_line_and_exit_2(arguments, says):
    done = call("run", *arguments)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert says in line
    assert "hunter2" not in line


def test_the_reference_is_current():
    assert_section_current("docs/settings.md", "flags", reference())
