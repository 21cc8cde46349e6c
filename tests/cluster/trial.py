"""Every way to count, side by side on one cluster under traffic, each with the fewest ACLs."""

import time
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from sklearn.metrics import confusion_matrix

from tests.cluster.traffic import Traffic
from tests.services.acls import documented

WORKERS = "worker 1", "worker 2"


class Trial:
    def __init__(self, cluster, launch, directory, seed=0, flags=()):
        self.cluster, self._launch = cluster, launch
        events, labels = (cluster.topics.create(partitions=6) for _ in range(2))
        tallies = cluster.topics.create()
        self.topic, names = events, {"TOPIC": events, "TALLIES": tallies, "GROUP": "workers"}
        cluster.whole()

        def command(name, acls, *more):
            user = cluster.acls.flags(cluster.acls.user(acls))
            return [name, *user, "--start", "earliest", "--window", "1d", *flags, *more]

        def run(state, acls, *more):
            return command("run", acls, "--state-dir", directory / state, "--no-drift", *more)

        reading, source = documented("run", **names), ["--topic", events]
        showing = reading + documented("run --group", GROUP="shown")
        joining = reading + documented("run", TOPIC=labels)
        output = ["--tallies-topic", tallies]
        worker = command("tally", documented("tally", **names), *source, *output, "--group=workers")
        self._commands = {
            "librdkafka": run("librdkafka", showing, *source, "--group", "shown"),
            "kafka-python": run("kafka-python", reading, *source, "--client", "kafka-python"),
            "join": run("join", joining, *source, "--labels-topic", labels),
            "reader": run("reader", documented("run --tallies-topic", **names), *output),
            **dict.fromkeys(WORKERS, worker),
        }
        self.programs = {name: launch(*command) for name, command in self._commands.items()}
        for program in self.programs.values():
            program.ready(120)
        self.traffic = Traffic(cluster.topics, events, labels, seed)

    def restart_broker(self, node, how=SIGTERM):
        broker = self.cluster.brokers[node]
        broker.stop(how)
        if how == SIGKILL:
            self.cluster.wait_until_gone(node)
        broker.start()
        self.cluster.whole()

    def kill_leader(self):
        self.restart_broker(self.cluster.leader(self.topic), SIGKILL)

    def kill_coordinator(self):
        self.restart_broker(self.cluster.coordinator(), SIGKILL)

    def freeze_broker(self, node, seconds):
        _freeze(self.cluster.brokers[node].signal, seconds)
        self.cluster.whole()

    def freeze_program(self, name, seconds):
        _freeze(self.programs[name].process.send_signal, seconds)

    def restart_program(self, name, how):
        self.programs[name].listening().stop(how)
        self.programs[name] = self._launch(*self._commands[name]).listening()

    def assert_all_count_on(self):
        """Each has counted all that was sent before this call, and is still running."""
        sent = len(self.traffic.sent)
        for name in self.programs.keys() - WORKERS:
            self._wait_for(self.programs[name], sent)

    def assert_exact(self):
        self.traffic.finish()
        by_model = {}
        for model, *pair in self.traffic.sent:
            by_model.setdefault(model, []).append(pair)
        self.assert_all_count_on()
        for name, program in self.programs.items():
            assert program.ready(120).status("/healthz") == 200, name
        for name in self.programs.keys() - WORKERS:
            report = self.programs[name].report()
            assert report["rejected"] == {}, name
            assert report["models"].keys() == by_model.keys(), name
            for model, pairs in by_model.items():
                window = report["models"][model]["windows"]["all"]
                expected = confusion_matrix(*zip(*pairs, strict=True), labels=window["classes"])
                assert window["events"] == len(pairs), (name, model)
                assert window["confusion"] == expected.tolist(), (name, model)

    def _wait_for(self, program, events):
        def counted():
            time.sleep(0.5)  # a scrape of a thousand classes takes time from the counting
            return program.total("window_events", window="all") >= events

        program.wait(counted, 180)


def _freeze(send_signal, seconds):
    send_signal(SIGSTOP)
    time.sleep(seconds)  # the length of the fault
    send_signal(SIGCONT)
