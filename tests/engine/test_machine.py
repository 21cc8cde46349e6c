"""One state machine drives the engine through all that it can do, in any order.

After each step, the engine must equal two things:

- a plain list of events, scored by scikit-learn;
- a twin that gets each batch whole and is never restarted. That covers what has no oracle, such as
  baselines and alarms. A change of the settings is a reload for the twin, and may be a restart.

Every new capability adds its rule here. `MACHINE_RUNS=2000` searches for longer, on new seeds.
"""

import os
import tempfile
from itertools import count
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from streameval.engine.eviction import policy
from streameval.kafka.protocol import Partition
from streameval.metrics.families.predictions import DELAYS, LABELLED
from streameval.state import join_store
from tests.engine import encodings
from tests.engine.checks import (
    assert_all_of_sklearn,
    assert_classes_and_costs,
    assert_counts,
    assert_money,
    assert_segments,
    assert_totals,
)
from tests.engine.driver import Driver
from tests.engine.plain import HORIZON, MISSING, Plain
from tests.fake_kafka import NOW
from tests.join.rig import DAY
from tests.releases import oracle
from tests.reports import differences, without_examples
from tests.tally.rig import tallied

USUAL = {
    "score_field": "p",
    "weight_field": "w",
    "value_field": "v",
    "join_horizon": f"{HORIZON}s",
    "baseline_events": 100,
    "version_field": "version",
    "challenger_field": "q",
    "where": ("env!=test",),
}
#: The settings that may change. Each starts with its first value.
CHOICES = {
    "window": [("5m",), ("5m", 25), ("1m", "20m")],
    "ignore_case": [False, True],
    "aliases": [{}, {"fox": "dog"}],
    "positive": ["dog", "owl"],
    "segment": [("region",), ()],
    "max_models": [100, 1],
    "drift_step": [10, "2s"],
    "min_change": [None, 0.2],
    "baseline_tag": ["", "new", "newer"],
    "champion": [None, "a"],
    "compare_by": [None, "balanced_accuracy", "recall:dog"],
    "costs": [
        {"dog": {"owl": 7, "cat": {"per-value": 2}}},
        {"dog": {"cat": {"fixed": 1, "per-value": 0.5}}, "cat": {"dog": 4}},
        {"owl": {"dog": 1, "owl": 0.5}},
        {},
    ],
    "at_fpr": [("0.3",), ()],
}
#: Beside these, the lists in a message may be sets or batches. Without them, that is another way.
TAG_MODELS = {"tags*": {"multi_label": True, "costs": {}, "at_fpr": ()}}
#: In a join, which names get the last places depends on the order of arrival.
CAPS = {"max_classes": [1000, 3], "max_segment_values": [100, 2]}
JOIN_CHOICES = {"join_time": ["later", "prediction"]}
SETTINGS = CHOICES | CAPS | JOIN_CHOICES | {"retire_after": [None, "1m"]}
#: The model whose classes and values are evicted. Only its totals are in the plain lists.
FLOODED = "flooded"
REGIONS = ["eu", "us", True, "True", 1, None]
#: A join's cache has room for two or three such blocks. The twin has no cache.
BLOCK, CACHE_BYTES = 64, 16_000

seeds = st.integers(0, 99)
batch_sizes = st.sampled_from([1000, 7, 50])
#: What some traffic is like. Its events come from a seed, so that a failure shrinks quickly.
traffic = st.fixed_dictionaries(
    {
        "seed": seeds,
        "size": st.sampled_from([3, 20, 60]),
        "classes": st.sampled_from([("Cat", "dog"), ("cat", "dog"), ("owl", "fox", "dog", "Cat")]),
        "errors": st.sampled_from([0, 0.3, 1]),
        "models": st.sampled_from(["a", "b", "aab", ("a@1",), ("a", "a@1", "a@2")]),
        # With `pwv` some values are unusable, and with `pv` none are.
        "extras": st.sampled_from(["", "p", "pwv", "pv"]),
    }
)
HEALTHY = {"seed": 0, "size": 100, "classes": ("Cat", "dog"), "errors": 0, "models": "a"}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(join_store, "BLOCK", BLOCK)


@pytest.fixture(autouse=True)
def only_floods_evict(monkeypatch):
    """The plain lists give places by arrival, so only the names of `flood` join a waitlist."""
    add = policy.Waitlist.add

    def add_of_a_flood(waitlist, name, *rest):
        return add(waitlist, name, *rest) if str(name).startswith(("junk", "real")) else None

    monkeypatch.setattr(policy.Waitlist, "add", add_of_a_flood)
    monkeypatch.setattr(policy, "_FLOOD", 15)


class EngineMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.ids = NOW, count()
        self.directory = tempfile.TemporaryDirectory()
        self.subject = None

    @initialize(
        joins=st.booleans(),
        default_label=st.sampled_from([None, "dog"]),
        window=st.sampled_from(CHOICES["window"]),
        models=st.sampled_from([TAG_MODELS, {}]),
        is_exact=st.booleans(),
        abstentions=st.sampled_from(["wrong", "reject"]),
    )
    def start(self, joins, default_label, window, models=None, is_exact=True, abstentions="wrong"):
        """It begins with a complete baseline, so that alarms are never far."""
        self.joins, self.form = joins, None
        first = {key: values[0] for key, values in SETTINGS.items()}
        self.settings = USUAL | first | {"window": window, "default_label": None}
        self.settings |= {"schema_registry": encodings.registry().url, "models": models or {}}
        self.settings |= {"exact_labels": is_exact, "missing_prediction": abstentions}
        if joins:
            self.settings |= {"labels_topic": ("labels",), "default_label": default_label}
        self.plain, self.twin = Plain(self.settings), Driver(self.settings, cache_bytes=0)
        self.subject = Driver(self.settings, Path(self.directory.name), CACHE_BYTES)
        self.send(HEALTHY | {"extras": ""}, 1000, 0)

    def teardown(self):
        if self.subject:
            self.subject.close()
        self.directory.cleanup()

    @rule(traffic=traffic, batch=batch_sizes, age=st.sampled_from([0, 100, 2000]))
    def send(self, traffic, batch, age):
        self.send_events(self.simulate(**traffic), batch, age)

    def send_events(self, events, batch, age):
        if self.joins:
            self.send_predictions(events, batch)
            self.send_labels(events, batch)
        else:
            events = [event | {"ts": event["ts"] - age * (event["id"] % 2)} for event in events]
            self.plain.add_pairs(events)
            self.deliver("events", events, batch)

    @precondition(lambda self: self.settings["models"] and self.settings["max_models"] > 1)
    @rule(traffic=traffic, batch=batch_sizes, way=st.sampled_from(["topic", "merge", "tallies"]))
    def send_tags(self, traffic, batch, way):
        """Among events of one label. In a join, a third of the labels are then corrected."""
        events = self.simulate(**traffic | {"models": ("a", "tags", "tags", "tags@1")})
        random = Random(traffic["seed"])

        def some_tags():
            return random.sample(self.spelled(traffic["classes"]), random.randrange(3))

        tagged = [event for event in events if event["model"] == "tags"]
        for event in tagged:
            event["y_true"] = some_tags()
            is_wrong = random.random() < traffic["errors"]
            event["y_pred"] = some_tags() if is_wrong else event["y_true"][::-1]
        if way == "merge":
            self.merge_events(events)
        elif self.joins:
            self.send_predictions(events, batch)
            self.send_labels(events, batch)
            self.send_labels([event | {"y_true": some_tags()} for event in tagged[::3]], batch)
        elif way == "tallies" and 25 not in self.settings["window"]:
            self.tally_events(events)
        else:
            self.plain.add_pairs(events)
            self.deliver("events", events, batch)

    @rule(traffic=traffic, batch=batch_sizes, form=st.sampled_from(encodings.FORMS))
    def send_in_another_format(self, traffic, batch, form):
        """The twin gets plain JSON. The first few teach the subject the fast way."""
        self.form = form
        for size in (3, 40):
            self.send(traffic | {"size": size}, batch, 0)
        self.form = None

    @precondition(lambda self: self.joins)
    @rule(traffic=traffic, batch=batch_sizes)
    def predict(self, traffic, batch):
        """Some of them have their labels already."""
        events = self.simulate(**traffic)
        early = [key for key, request in self.plain.requests.items() if not request.prediction]
        for event, key in zip(events, early, strict=False):
            event["id"] = key
        self.send_predictions(events, batch)

    @precondition(lambda self: self.joins)
    @rule(traffic=traffic, batch=batch_sizes, of=st.sampled_from(["waiting", "paired", "new"]))
    def label(self, traffic, batch, of):
        """The label of a pair is a correction."""
        events = self.simulate(**traffic)
        requests = reversed(self.plain.requests.items())
        known = [
            key for key, request in requests if of == ("paired" if request.pair else "waiting")
        ]
        for event, key in zip(events, known, strict=False):
            event["id"] = key
        self.send_labels(events, batch)

    @precondition(lambda self: self.joins)
    @rule(traffic=traffic, by_restart=st.booleans())
    def correct_under_another_join_time(self, traffic, by_restart):
        """The other rules take this way too seldom."""
        self.predict(traffic, 1000)
        self.wait(200)
        self.label(traffic, 1000, "waiting")
        self.change({"join_time"}, by_restart)
        self.label(traffic | {"seed": traffic["seed"] + 1}, 1000, "paired")

    @precondition(lambda self: self.joins and "a" in self.plain.models)
    @rule(traffic=traffic, batch=batch_sizes, restarts=st.booleans())
    def score_again(self, traffic, batch, restarts):
        """The same ids get three predictions each, with their labels and some corrections."""
        traffic |= {"models": "a", "size": min(20, traffic["size"])}
        self.send_events(first := self.simulate(**traffic), batch, 0)
        for turn in (1, 2):
            events = self.simulate(**traffic | {"seed": traffic["seed"] + turn})
            events = [new | {"id": old["id"]} for new, old in zip(events, first, strict=True)]
            self.plain.score_again(predictions_of(events))
            self.deliver("events", predictions_of(events), batch)
            if restarts:
                self.restart()
            self.send_labels(events + [event | {"y_true": "dog"} for event in events[::3]], batch)

    @precondition(lambda self: self.joins and "a" in self.plain.models)
    @rule(traffic=traffic, seed=seeds)
    def label_more_than_the_cache_holds(self, traffic, seed):
        """Labels come in any order within each block, so the cache must move on with them."""
        events = self.simulate(**traffic | {"size": 3 * BLOCK, "models": "a", "extras": ""})
        self.send_predictions(events, 1000)
        (joiner,) = self.subject.engine.joins.joiners.values()
        cached = []
        for start in range(0, len(events), BLOCK):
            self.send_labels(Random(seed).sample(events[start : start + BLOCK], 36), 4)
            cached.append(set(joiner.store.cache.blocks))
            assert joiner.store.cache.nbytes <= CACHE_BYTES
        assert cached[0] - cached[-1]

    @precondition(lambda self: "a" in self.plain.models)
    @rule(traffic=traffic, batch=batch_sizes)
    def abstain(self, traffic, batch):
        """Every other event has no prediction."""
        events = self.simulate(**traffic | {"models": "a"})
        answered = events[::2]
        events[1::2] = [event | {"y_pred": None} for event in events[1::2]]
        if self.settings["missing_prediction"] == "wrong":
            answered = [event | {"y_pred": event["y_pred"] or MISSING} for event in events]
        self.plain.rejected += len(events) - len(answered)
        if self.joins:
            self.plain.add_predictions(predictions_of(answered))
            events = predictions_of(events)
        else:
            self.plain.add_pairs(answered)
        self.deliver("events", events, batch)

    @precondition(lambda self: not self.settings["exact_labels"] and self.knows("a", "dog"))
    @rule(traffic=traffic, batch=batch_sizes, spelling=st.sampled_from(["DOG", '"Dog".']))
    def respell_truths(self, traffic, batch, spelling):
        """The twin gets them as they should be."""
        events = self.simulate(**traffic | {"models": "a"})
        topic = "labels" if self.joins else "events"
        if self.joins:
            self.send_predictions(events, batch)
            self.plain.add_labels(events := self.labels_of(events))
        else:
            self.plain.add_pairs(events)
        self.twin.send(topic, events, self.now)
        events = [event | {"y_true": event["y_true"].replace("dog", spelling)} for event in events]
        for start in range(0, len(events), batch):
            self.subject.send(topic, events[start : start + batch], self.now)

    def knows(self, model, name):
        pairs = self.plain.models[model].pairs if model in self.plain.models else ()
        return any(pair.right and pair.truth == name for pair in pairs)

    @precondition(lambda self: not self.joins)
    @rule(traffic=traffic, batch=batch_sizes, score=st.sampled_from(["NA", "", None]))
    def spoil_scores(self, traffic, batch, score):
        """Every other event has a score that is none, and counts without it."""
        events = self.simulate(**traffic | {"extras": "p"})
        for event in events[::2]:
            del event["p"]
        self.plain.add_pairs(events)
        self.deliver("events", [{"p": score} | event for event in events], batch)

    @rule(seconds=st.sampled_from([5, 200, HORIZON + 1, DAY]))
    def wait(self, seconds):
        self.now += seconds
        self.plain.advance(self.now)
        for driver in (self.subject, self.twin):
            driver.engine.advance(self.now, self.now)

    @precondition(lambda self: self.settings["max_models"] > 1)
    @rule(traffic=traffic, seed=seeds)
    def interleave_partitions(self, traffic, seed):
        """The twin gets the events in order."""
        events, random = self.simulate(**traffic), Random(seed)
        sides = {"events": events}
        if self.joins:
            sides = {"events": predictions_of(events), "labels": self.labels_of(events)}
            self.plain.add_predictions(sides["events"])
            self.plain.add_labels(sides["labels"])
        else:
            self.plain.add_pairs(events)
        partitions = {Partition(topic, number): [] for topic in sides for number in range(3)}
        for topic, batch_of_topic in sides.items():
            self.twin.send(topic, batch_of_topic, self.now)
            for event in batch_of_topic:
                partitions[topic, random.randrange(3)].append(event)
        self.subject.send_interleaved(partitions, random, self.now)

    @precondition(lambda self: self.settings["default_label"])
    @rule(traffic=traffic, batch=batch_sizes, restarts=st.booleans())
    def hold_up_labels(self, traffic, batch, restarts):
        events = self.simulate(**traffic)
        labels = self.labels_of(events)
        self.send_predictions(events, batch)
        self.wait(HORIZON + 1)
        if restarts:
            self.restart()
        self.plain.add_labels(labels)
        self.deliver("labels", labels, batch)

    @rule(traffic=traffic, batch=batch_sizes, by_restart=st.booleans())
    def retire(self, traffic, batch, by_restart):
        """All gives up its place that is not in this traffic."""
        if self.settings["default_label"]:
            self.wait(HORIZON + 1)  # a default label would be an event too
        self.wait(3700)  # without the flag, a sighting is known only to the hour
        self.plain.forget_sightings()
        self.send(traffic, batch, 0)
        self.plain.retire_the_unseen()
        self.change({"retire_after"}, by_restart)
        self.wait(0)
        self.change({"retire_after"}, by_restart)

    @precondition(lambda self: self.settings["segment"] and self.settings["max_models"] > 1)
    @rule(
        traffic=traffic, batch=batch_sizes, size=st.sampled_from([105, 130]), restarts=st.booleans()
    )
    def flood(self, traffic, batch, size, restarts):
        """Junk takes the places of a model's classes and values, and then real ones come."""
        traffic |= {"models": [FLOODED]}
        real = f"real{next(self.ids)}"
        for names in ([f"junk{next(self.ids)}" for _ in range(size)], [real] * 25):
            events = self.simulate(**traffic | {"size": len(names)})
            pairs = zip(events, names, strict=True)
            self.send_events(
                [event | {"y_pred": name, "region": name} for event, name in pairs], batch, 0
            )
            if restarts:
                self.restart()
        if self.settings["max_segment_values"] > 2:
            window = self.subject.engine.snapshot(self.now).counted[FLOODED].windows["all"]
            assert window.segment("region")[real].view.pairs >= 25 - 9

    @rule(traffic=traffic, batch=batch_sizes)
    def send_what_is_filtered_out(self, traffic, batch):
        self.deliver(
            "events", [event | {"env": "test"} for event in self.simulate(**traffic)], batch
        )

    @precondition(lambda self: self.settings["max_models"] > 1)
    @rule(
        traffic=traffic,
        batch=batch_sizes,
        how=st.sampled_from(["canary", "shadow", "field"]),
        by_restart=st.booleans(),
    )
    def compare(self, traffic, batch, how, by_restart):
        """In a join, with corrected labels. The champion stays, for the twin to be compared."""
        for _ in range(1 + bool(self.settings["champion"])):
            self.change({"champion"}, by_restart)
        traffic |= {"extras": "", "models": "a"}
        events, others = self.simulate(**traffic), self.simulate(**traffic | {"errors": 0.5})
        names = "a", "a@3"
        if how == "field":
            name = f"c{events[0]['id']}"
            names, both = (name, f"{name}/q"), zip(events, others, strict=True)
            events = [event | {"model": name, "q": other["y_pred"]} for event, other in both]
        elif how == "shadow" and self.joins:
            events += [
                b | {"id": a["id"], "version": 3} for a, b in zip(events, others, strict=True)
            ]
        else:
            events[::2] = [
                a | {"version": 3, "y_pred": b["y_pred"]}
                for a, b in zip(events[::2], others[::2], strict=True)
            ]
        if self.joins:
            once = events[: traffic["size"]]
            self.send_predictions(once, batch)
            self.send_labels(once[::2], batch)
            self.send_predictions(events[len(once) :], batch)
            self.send_labels(once[1::2], batch)
            if by_restart:
                self.restart()
            self.send_labels([event | {"y_true": "dog"} for event in once[::3]], batch)
        else:
            self.plain.add_pairs(events)
            self.deliver("events", events, batch)
        ids = {event["id"] for event in events}
        sides = [[p for p in self.plain.models[name].pairs if p.id in ids] for name in names]
        found = self.subject.engine.comparisons.comparison(names[1]).to_dict()
        assert found["paired"] == (how == "field" or (how == "shadow" and self.joins))
        if found["paired"]:
            wanted = oracle.paired(
                *([p.right for p in sorted(side, key=lambda p: p.id)] for side in sides)
            )
        else:
            step = 2 if self.settings["drift_step"] == "2s" else 10
            wanted = oracle.unpaired(*([(p.made // step, p.right) for p in side] for side in sides))
        assert oracle.numbers(found) == pytest.approx(wanted, abs=1e-9)
        if found["paired"] and self.settings["max_classes"] > 3:
            assert_classes_and_costs(found, sides, self.settings)

    @rule()
    def checkpoint(self):
        self.subject.save(self.now)

    @rule()
    def restart(self):
        self.subject.save(self.now)
        self.subject.close()
        self.subject = Driver(self.settings, Path(self.directory.name), CACHE_BYTES)

    @rule(data=st.data(), by_restart=st.booleans())
    def reconfigure(self, data, by_restart):
        choices = CHOICES | (JOIN_CHOICES if self.joins else CAPS)
        keys = st.sets(st.sampled_from(sorted(choices)), min_size=1, max_size=3)
        self.change(data.draw(keys), by_restart)

    @rule(traffic=traffic, batch=batch_sizes, by_restart=st.booleans())
    def accept_and_go_back(self, traffic, batch, by_restart):
        """No alarm outlasts a change of the tag, and a complete baseline comes back as it was."""

        def drifts():
            models = self.subject.engine.snapshot(self.now).counted
            return {name: model.drift for name, model in models.items()}

        before, tag = drifts(), self.settings["baseline_tag"]
        self.change({"baseline_tag"}, by_restart)
        assert not [each for drift in drifts().values() for each in drift.active]
        self.send(traffic, batch, 0)
        while self.settings["baseline_tag"] != tag:
            self.change({"baseline_tag"}, by_restart)
        for name, drift in drifts().items():
            if name in before and before[name].complete and before[name].events:
                assert (drift.tag, drift.events) == (tag, before[name].events)
                assert drift.sums[1].sum() == pytest.approx(before[name].sums[1].sum())

    def change(self, keys, by_restart):
        for key in keys:
            values = SETTINGS[key]
            following = values[(values.index(self.settings[key]) + 1) % len(values)]
            self.settings = self.settings | {key: following}
        self.plain.reconfigure(self.settings)
        self.twin.reconfigure(self.settings, self.now)
        if by_restart:
            self.restart()
        else:
            self.subject.reconfigure(self.settings, self.now)

    @rule(traffic=traffic)
    def merge(self, traffic):
        self.merge_events(self.simulate(**traffic))

    def merge_events(self, events):
        other, plain = Driver(self.elsewhere), Plain(self.elsewhere)
        other.send("events", events, self.now)
        plain.add_pairs(events)
        self.plain.merge(plain)
        for driver in (self.subject, self.twin):
            driver.engine.merge(other.engine)

    @precondition(lambda self: not self.joins and 25 not in self.settings["window"])
    @rule(traffic=traffic)
    def go_through_tallies(self, traffic):
        self.tally_events(self.simulate(**traffic))

    def tally_events(self, events):
        tallies = tallied(events, now=self.now, **self.elsewhere)
        self.plain.add_pairs(events)
        for driver in (self.subject, self.twin):
            driver.add_tallies(tallies, self.now)

    @invariant()
    def the_counts_are_those_of_the_plain_lists(self):
        snapshot = self.subject.engine.snapshot(self.now)
        assert snapshot.counted.keys() == self.plain.models.keys()
        assert sum(snapshot.rejected.values()) == self.plain.rejected
        for name, model in snapshot.counted.items():
            for span, window in model.windows.items():
                if span == "settled":  # it is a day of the history
                    continue
                pairs = self.plain.models[name].within(span, self.now)
                if name == FLOODED:
                    assert_totals(window.report(brief=0), pairs)
                    continue
                assert_counts(report := window.report(brief=9), pairs)
                assert_money(report, pairs, self.settings["costs"], self.settings["positive"])
                if self.settings["segment"]:
                    assert_segments(window.segment("region"), pairs, span)

    @invariant()
    def each_day_of_the_history_has_the_pairs_that_were_predicted_in_it(self):
        for name, model in self.subject.engine.snapshot(self.now).counted.items():
            days = {day.start: day.window for day in model.history_of("1d")}
            by_day = {start: [] for start in days}
            for pair in self.plain.models[name].pairs:
                by_day[pair.made // DAY * DAY].append(pair)
            for start, pairs in by_day.items():
                assert_totals(days[start].report(brief=0), pairs)

    @invariant()
    def the_baselines_and_alarms_are_the_twins(self):
        ours, theirs = (self.drift_of(driver) for driver in (self.subject, self.twin))
        assert list(differences(ours, theirs, 1e-9)) == []

    @precondition(lambda self: self.joins)
    @invariant()
    def each_label_has_its_delay_as_in_the_twin(self):
        ours, theirs = (self.delays_of(driver) for driver in (self.subject, self.twin))
        assert ours == theirs
        assert all(sum(bins) == labelled for labelled, bins in ours.values())

    def delays_of(self, driver):
        return {
            (name, span): (
                window.view.get_or_zeros(LABELLED).item(),
                window.view.get_or_zeros(DELAYS).tolist(),
            )
            for name, model in driver.engine.snapshot(self.now).counted.items()
            for span, window in model.windows.items()
        }

    @invariant()
    def an_active_alarm_is_about_a_class_that_is_there(self):
        for model in self.subject.engine.snapshot(self.now).counted.values():
            named = {alarm.class_name for alarm in model.drift.every_alarm if not alarm.cleared}
            inherited = model.drift.classes if model.version and model.version.version else ()
            assert named <= {None, *model.windows["all"].view.classes, *inherited}

    @rule()
    def compare_everything(self):
        """This is too slow to do after each step."""
        ours, theirs = (driver.document(self.now) for driver in (self.subject, self.twin))
        assert list(differences(ours, theirs, 1e-9, reworded=("guessed",))) == []
        for name, model in self.subject.engine.snapshot(self.now).counted.items():
            if name != FLOODED and (pairs := self.plain.models[name].pairs):
                assert_all_of_sklearn(model.windows["all"].report(), pairs)

    @property
    def elsewhere(self):
        """The settings of another process, which reads whole pairs and refuses no model."""
        return self.settings | {"labels_topic": (), "default_label": None, "max_models": 100}

    def drift_of(self, driver):
        found = {}
        for name, model in driver.engine.snapshot(self.now).counted.items():
            alarms = [without_examples(alarm.to_dict()) for alarm in model.drift.every_alarm]
            found[name] = [model.drift.events, model.drift.sums.sum(axis=1).tolist(), alarms]
            found[name] += [model.drift.inherited_from, model.version]
            found[name] += oracle.numbers(model.comparison.to_dict()) if model.comparison else []
        return found

    def simulate(self, seed, size, classes, errors, models, extras):
        random, events, classes = Random(seed), [], self.spelled(classes)
        for _ in range(size):
            truth = random.choice(classes)
            others = [name for name in classes if name != truth]
            model, _, version = random.choice(models).partition("@")
            more = {"p": random.randrange(9) / 8, "w": random.choice([0.5, 1, 3])}
            more["v"] = random.choice([-1 if "w" in extras else 3, 0, 8, 20.5])
            events.append(
                {
                    "id": next(self.ids),
                    "model": model,
                    "version": version or None,
                    "y_true": truth,
                    "y_pred": random.choice(others) if random.random() < errors else truth,
                    "region": random.choice(REGIONS),
                    "ts": self.tick(),
                    **{key: more[key] for key in extras},
                }
            )
        return events

    def spelled(self, classes):
        """`Cat` is a class of its own only where labels are taken exactly."""
        return classes if self.settings["exact_labels"] else [name.lower() for name in classes]

    def tick(self):
        self.now += 1 / 8
        return self.now

    def send_predictions(self, events, batch):
        events = predictions_of(events)
        self.plain.add_predictions(events)
        self.deliver("events", events, batch)

    def labels_of(self, events):
        return [
            {"id": event["id"], "y_true": event["y_true"], "ts": self.tick()} for event in events
        ]

    def send_labels(self, events, batch):
        events = self.labels_of(events)
        self.plain.add_labels(events)
        self.deliver("labels", events, batch)

    def deliver(self, topic, events, batch):
        self.twin.send(topic, events, self.now)
        if self.form:
            events = [encodings.encoded(event, self.form) for event in events]
        for start in range(0, len(events), batch):
            self.subject.send(topic, events[start : start + batch], self.now)


@pytest.mark.slow
def test_a_cache_that_is_too_small():
    """The seeded search may not come this way."""
    machine, traffic = EngineMachine(), HEALTHY | {"errors": 0.3, "extras": "pw"}
    machine.start(joins=True, default_label=None, window=("5m", 25))
    for change in ({"ignore_case"}, {"segment"}):
        machine.label_more_than_the_cache_holds(traffic, 0)
        machine.predict(traffic, 50)
        machine.label(traffic | {"size": 60}, 7, "waiting")
        machine.change(change, by_restart="segment" in change)
        machine.label(traffic, 7, "waiting")
        machine.the_counts_are_those_of_the_plain_lists()
        machine.compare_everything()
    machine.teardown()


@pytest.mark.parametrize("joins", [False, True])
def test_every_format(joins):
    """Nor may it come by all of these."""
    machine, traffic = EngineMachine(), HEALTHY | {"errors": 0.3, "extras": "pw", "models": "aab"}
    machine.start(joins=joins, default_label=None, window=("5m", 25))
    for form in encodings.FORMS:
        machine.send_in_another_format(traffic, 1000, form)
        machine.restart()
        machine.the_counts_are_those_of_the_plain_lists()
        machine.compare_everything()
    machine.teardown()


@pytest.mark.slow
@pytest.mark.parametrize("joins", [False, True])
def test_tags_and_money_through_changes_of_the_settings(joins):
    """Nor by all of these."""
    machine = EngineMachine()
    traffic = HEALTHY | {
        "size": 60,
        "errors": 0.3,
        "extras": "pwv",
        "classes": ("Cat", "dog", "owl"),
    }
    machine.start(joins, default_label=None, window=("5m", 25), models=TAG_MODELS)
    changes = {"costs"}, {"window", "at_fpr"}, {"ignore_case", "segment"}, {"at_fpr", "costs"}
    for change, way in zip(changes, ["topic", "merge", "tallies", "topic"], strict=True):
        machine.send_tags(traffic, 7, way)
        machine.the_counts_are_those_of_the_plain_lists()
        machine.change(change, by_restart=way == "topic")
        machine.the_counts_are_those_of_the_plain_lists()
        machine.compare_everything()
    machine.teardown()


@pytest.mark.slow
@pytest.mark.parametrize("joins", [False, True])
def test_costs_by_value_through_changes_of_the_settings(joins):
    """Nor by these, in which enough events have a value for a cost to be known."""
    machine, traffic = EngineMachine(), HEALTHY | {"size": 40, "errors": 0.3, "extras": "pv"}
    machine.start(joins, default_label=None, window=("5m", 25))
    changes = {"costs"}, {"ignore_case", "window"}, *[{"costs"}] * 4
    for seed, change in enumerate(changes):
        traffic |= {"seed": seed, "classes": ("cat", "dog")}
        machine.send(traffic, 7, 0)
        if joins:
            machine.label(traffic | {"seed": seed + 9, "size": 20}, 7, "paired")
        else:
            machine.merge(traffic)
        machine.the_counts_are_those_of_the_plain_lists()
        machine.change(change, by_restart=seed % 2 == 0)
        machine.the_counts_are_those_of_the_plain_lists()
    machine.teardown()


@pytest.mark.slow
@pytest.mark.parametrize("joins", [False, True])
def test_floods(joins):
    """Nor by these."""
    machine, traffic = EngineMachine(), HEALTHY | {"errors": 0.3, "extras": "pw"}
    machine.start(joins, default_label=None, window=("5m", 25))
    for size, change in ((130, {"costs"} if joins else {"max_classes"}), (105, {"ignore_case"})):
        machine.flood(traffic, 7, size, restarts=True)
        if joins:
            machine.label(traffic, 7, "paired")
        machine.the_counts_are_those_of_the_plain_lists()
        machine.compare_everything()
        machine.change(change, by_restart=True)
    machine.teardown()


@pytest.mark.parametrize("joins", [False, True])
def test_accepting_and_going_back(joins):
    machine, traffic = EngineMachine(), HEALTHY | {"errors": 1, "extras": "pw"}
    machine.start(joins, default_label=None, window=("5m", 25))
    for by_restart, change in ((True, {"aliases", "segment"}), (False, {"segment"})):
        machine.send(traffic, 7, 0)
        machine.accept_and_go_back(traffic, 7, by_restart)
        machine.the_baselines_and_alarms_are_the_twins()
        machine.change(change, by_restart)
    machine.compare_everything()
    machine.teardown()


def predictions_of(events):
    return [{key: event[key] for key in event if key != "y_true"} for event in events]


RUNS = int(os.environ.get("MACHINE_RUNS", "0"))
TestEngine = pytest.mark.slow(EngineMachine.TestCase)
pytestmark = [pytest.mark.filterwarnings("ignore:A single label"), pytest.mark.timeout(1500 + RUNS)]
TestEngine.settings = settings(
    max_examples=RUNS or 40,
    derandomize=not RUNS,
    stateful_step_count=20,
    suppress_health_check=list(HealthCheck),
)
