"""Saving and restoring, without a broker."""

import json
import shutil
import sqlite3
from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest

from streameval.engine.snapshot import Snapshot
from streameval.errors import StartError, UsageError
from streameval.state.format import FORMATS, HEAD, VERSION, pack
from streameval.state.migrations import _plain, migrated
from streameval.state.store import Store
from tests.fake_kafka import NOW
from tests.join.days import history
from tests.join.rig import JoinRig
from tests.released import RELEASES
from tests.reports import allow_for_weighted_intervals, differences
from tests.rig import Rig
from tests.services.topics import pairs
from tests.state import fixtures

WINDOWS = ("5m", "1h", 50)
#: Up to format 8, a report had `__other__` in these. They follow from the counts by class.
AVERAGES = ("macro", "micro", "weighted", "balanced_accuracy", "macro_f1")


def traffic(seed, classes=5):
    random = Random(seed)
    return [
        {
            "y_true": random.randrange(classes),
            "y_pred": random.choice([random.randrange(classes), 0.5]),
            "model": random.choice("ab"),
            "ts": NOW - random.uniform(0, 4000),
        }
        for _ in range(600)
    ]


@pytest.mark.parametrize("classes", [5, 150])
def test_restarts_change_nothing(tmp_path, classes):
    steady = Rig(window=WINDOWS, max_classes=120)
    for seed in range(3):
        with Rig(tmp_path, window=WINDOWS, max_classes=120) as rig:
            assert rig.document() == steady.document()
            rig.send(*traffic(seed, classes)).save().send(*traffic(-seed, classes))
        steady.send(*traffic(seed, classes)).send(*traffic(-seed, classes))


def test_counters_start_at_zero_and_rejects_are_kept(tmp_path):
    with Rig(tmp_path) as rig:
        rig.send(*pairs("ab", "ab"), b"oops")
    with Rig(tmp_path) as rig:
        assert rig.scrape().total("evaluated_events_total") == 0
        assert (rig.report().events, rig.document()["rejected"]) == (2, {"malformed": 1})


def test_expired_buckets_leave_the_file(tmp_path):
    with Rig(tmp_path, window=("1m",)) as rig:
        for second in range(150):
            rig.send({"y_true": 1, "y_pred": 1, "ts": NOW - 150 + second}).save()
    with closing(Store(tmp_path)) as store:
        _, rows = store.read()
    assert (
        len(rows) == 60 + 17
    )  # the head, the model, `all`, five of the history, nine of the detector


def test_changed_windows_and_classes(tmp_path, caplog):
    with Rig(tmp_path, window=("5m", "1h")) as rig:
        rig.send(*pairs("abcc", "abbc"))
    with Rig(tmp_path, window=("5m", "1d"), classes=("b", "a")) as rig:
        kept = rig.report(window="5m")
        assert (kept.classes, kept.accuracy) == (["b", "a", "__other__"], 0.75)
        assert kept.confusion.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 1]]
        assert rig.report(window="1d").events == 0
    for words in ("window 1h is no longer set", "window 1d is new", "__other__ now: 'c'"):
        assert words in caplog.text


def test_a_second_process_is_refused(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(StartError, match="another streameval"):
        Store(tmp_path)
    Store(tmp_path).close()


@pytest.mark.parametrize("deleted", ["", "state.db", "state.db-wal", "lock"])
def test_a_state_that_is_deleted_under_the_service_is_written_anew(tmp_path, deleted):
    state = tmp_path / "state"
    rig = JoinRig(state).send({"id": 1, "y_pred": "a"}, {"id": 2, "y_pred": "a"})
    rig.label({"id": 1, "y_true": "a"}).save()
    (state / deleted).unlink() if deleted else shutil.rmtree(state)
    rig.save().send({"id": 3, "y_pred": "a"}).save()
    assert rig.service.checkpoints.failures == 0
    with pytest.raises(StartError, match="another streameval"):
        Store(state, lock_timeout=0)
    with JoinRig(shutil.copytree(state, tmp_path / "after a crash")) as again:
        again.label({"id": 2, "y_true": "b"}, {"id": 3, "y_true": "b"})
        assert (again.report().events, again.report().accuracy) == (3, 1 / 3)


def test_a_state_that_took_the_place_of_the_services_is_not_overwritten(tmp_path):
    rig = Rig(tmp_path).send(*pairs("a", "a")).save()
    (tmp_path / "backup").write_bytes(b"restored")
    (tmp_path / "backup").replace(tmp_path / "state.db")
    assert rig.save().scrape().value("checkpoint_failures_total") == 1
    assert (tmp_path / "state.db").read_bytes() == b"restored"


@pytest.mark.parametrize("name", ["SQLITE_IOERR_SHMSIZE", "SQLITE_CANTOPEN", "SQLITE_FULL"])
def test_a_start_on_a_full_disk_is_not_taken_for_damage(tmp_path, monkeypatch, name):
    with Rig(tmp_path) as rig:
        rig.send(*pairs("a", "a"))

    def connect(*_, **__):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorname = name
        raise error

    with closing(Store(tmp_path)) as store, monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect)
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(UsageError, match="the disk is full") as refusal:
            store.read()
    assert "damaged" not in str(refusal.value)


def sql(statement):
    def change(file):
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute(statement)

    return change


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file.write_bytes(b""), "damaged"),
        (lambda file: file.write_bytes(b"not a database" * 99), "damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:6000]), "damaged"),
        (sql("UPDATE parts SET value = substr(value, 1, 20) WHERE key LIKE '%all%'"), "damaged"),
        (sql("DELETE FROM parts WHERE key LIKE '%5m%'"), "is missing"),
        (sql("DELETE FROM parts WHERE key = 'head'"), "is missing"),
        (sql(f"PRAGMA user_version = {VERSION + 1}"), "Upgrade streameval"),
        (sql("PRAGMA user_version = 7"), "no release has written format 7"),
    ],
)
def test_a_damaged_or_newer_state_is_refused_and_left_alone(tmp_path, change, words):
    with Rig(tmp_path) as rig:
        rig.send(*traffic(0))
    change(tmp_path / "state.db")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(UsageError, match=f"{words}.* move"):
        Rig(tmp_path)
    assert (tmp_path / "state.db").read_bytes() == before


@pytest.mark.parametrize("version", FORMATS)
def test_the_state_of_every_version_opens_whole(tmp_path, version, monkeypatch):
    """Its simulated scores are at odds with its predictions, so they would be withheld."""
    monkeypatch.setattr(Snapshot, "models", property(lambda snapshot: snapshot.counted))
    directory = shutil.copytree(fixtures.HERE / f"v{version}", tmp_path / "state")
    expected = json.loads((directory / "report.json").read_text())
    reworded = ("message", "reason") if version <= 11 else ()
    reworded += (*AVERAGES, "warnings") if version <= 8 else ()
    for _ in ("as it was written", "after this version has saved it"):
        with fixtures.opened(directory, version) as rig:
            allow_for_weighted_intervals(report := rig.document(), expected)
            assert list(differences(report, expected, 1e-14, reworded)) == []
            codes = {(each.code, each.model) for each in rig.snapshot().caveats}
            assert codes >= {(w["code"], w["model"]) for w in expected.get("warnings", ())}
            assert rig.progress.positions == {("events", 0): (fixtures.OFFSET, 3)}
            assert version == 4 or fixtures.SOURCE.items() <= vars(rig.progress).items()


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_join_of_each_version_goes_on(version, tmp_path):
    directory = shutil.copytree(fixtures.HERE / f"v{version}", tmp_path / "state")
    with fixtures.opened(directory, version) as rig:
        rig.send({"id": "early", "y_pred": "cat"}).label({"id": "waiting", "y_true": "cat"})
        support = rig.label({"id": 0, "y_true": "cat"}).report().per_class["cat"].support
        assert (rig.report().events, rig.scrape().total("join_corrections_total")) == (1622, 1)
    before = json.loads((directory / "report.json").read_text())["models"]["events"]["windows"]
    assert support == before["all"]["per_class"]["cat"]["support"] + 3


def test_a_state_without_a_join_takes_one(tmp_path):
    directory = shutil.copytree(RELEASES[0] / "baseline", tmp_path / "state")
    with JoinRig(directory, topic=("released-baseline-topic",), model="pets") as rig:
        rig.send({"id": 1, "y_pred": "cat"}).label({"id": 1, "y_true": "cat"})
        assert rig.report("pets").events == 6001


@pytest.mark.parametrize("has_counted", [False, True])
def test_format_4_tells_whether_all_that_it_read_was_rejected(has_counted, tmp_path):
    with closing(Store(shutil.copytree(fixtures.HERE / "v4", tmp_path / "state"))) as store:
        version, rows = store.read()
    head = _plain(rows[HEAD])
    assert head["rejected"]
    rows[HEAD] = pack(head if has_counted else head | {"models": {}})
    assert _plain(migrated(rows, version)[HEAD])["progress"]["has_counted"]["events"] is has_counted


@pytest.mark.parametrize("version", [4, 8])
def test_a_released_state_begins_its_history_with_the_next_prediction(version, tmp_path):
    """A label for an older prediction would make a day of only the slowest labels."""
    directory = shutil.copytree(fixtures.HERE / f"v{version}", tmp_path / "state")
    with fixtures.opened(directory, version) as rig:
        assert history(rig, model="events") == []
        baseline = rig.document()["models"]["events"]["baseline"]
        later = max(NOW, rig.service.checkpoints.last_success) + 9
    with fixtures.opened(directory, version) as rig:
        rig.label({"id": "waiting", "y_true": "cat"}, {"id": 0, "y_true": "cat"})
        assert history(rig, model="events") == []
        rig.send({"id": "new", "y_pred": "cat", "ts": later}, now=later)
        rig.send({"id": "new", "y_true": "cat", "ts": later}, topic="labels", now=later)
        (day,) = history(rig, model="events")
        assert (day["predictions"], day["events"]) == (1, 1)
        assert rig.document()["models"]["events"]["baseline"] == baseline
