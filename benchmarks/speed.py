"""What each setting costs the service, and the service on its other client."""

import tempfile
from functools import partial
from statistics import median

from benchmarks import rivals
from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized

EVENTS, SLOW_EVENTS = sized(1_000_000), sized(150_000)
SCORED = ["--score-field", "score", "--positive", "class-1", "--segment", "region"]
COSTS = "".join(f"costs.class-{n} = {{ class-{(n + 1) % 10} = {n + 1} }}\n" for n in range(10))


def saving(bench, topic, events):
    # Five times as often as by default, so that a short run has some.
    where = ["--state-dir", tempfile.mkdtemp(dir=bench.directory)]
    return bench.service_rate(topic, events, *where, "--checkpoint-interval", "1s")


def run(bench):
    (costs := bench.directory / "costs.toml").write_text(COSTS)
    peaks = []

    def service(kind, *flags, events=EVENTS, peaks=None):
        return partial(bench.service_rate, bench.topic(kind, events), events, *flags, peaks=peaks)

    def rival(loop, kind, events):
        return partial(rivals.rate, loop, bench.kafka.address, [bench.topic(kind, events)], events)

    rates = in_turn(
        3,
        script=rival(rivals.usual_script, "clean", SLOW_EVENTS // 5),
        no_drift=service("clean", "--no-drift"),
        clean=service("clean"),
        bad=service("one_percent_bad"),
        scored=service("scored", *SCORED, "--baseline-events", EVENTS // 10),
        scored_no_drift=service("scored", *SCORED, "--no-drift"),
        amounts=service("with_amounts"),
        money=service("with_amounts", "--config", costs, "--value-field", "amount"),
        no_state=service("many_classes", "--no-state"),
        saving=partial(saving, bench, bench.topic("many_classes", EVENTS), EVENTS),
        tags=service("tagged", "--multi-label", peaks=peaks),
        tags_loop=rival(rivals.librdkafka_loop, "tagged", EVENTS),
        python=service("clean", "--client", "kafka-python", events=SLOW_EVENTS),
        python_loop=rival(rivals.kafka_python_loop, "clean", SLOW_EVENTS),
    )
    bench.row("`run` on clean events", median(rates["clean"]), "events/CPU-s")
    for measure, name, reference, target in (
        ("... against the usual script", "clean", "script", 8),
        ("With 1% bad messages, against clean", "bad", "clean", 0.5),
        ("With scores and a segment of 20 values, against clean", "scored", "clean", 0.5),
        ("With the drift detector, against none", "clean", "no_drift", 0.95),
        ("... with scores and a segment", "scored", "scored_no_drift", 0.85),
        ("With costs and values, against without", "money", "amounts", 0.9),
        ("Saving every second, 1,000 classes, against no state", "saving", "no_state", 0.9),
        ("On kafka-python, against its own loop that only reads", "python", "python_loop", 0.7),
        ("100 tags, 3 in each set, against a loop that only reads", "tags", "tags_loop", 0.25),
    ):
        bench.ratio(measure, median_ratio(rates[name], rates[reference]), at_least=target)
    bench.row("... peak size", max(peaks), "MB", at_most=200)
