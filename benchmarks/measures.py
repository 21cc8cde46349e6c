"""What sets of tags, costs, values and operating points take."""

from functools import partial

from benchmarks import memory, rivals
from benchmarks.speed import EVENTS, SCORED, ratios

COSTS = "".join(f"costs.class-{n} = {{ class-{(n + 1) % 10} = {n + 1} }}\n" for n in range(10))


def run(bench):
    _tags(bench)
    config = bench.directory / "costs.toml"
    config.write_text(COSTS)
    rate = partial(bench.service_rate, bench.topic("with_amounts", EVENTS), EVENTS)
    ratio = ratios(rate, money=partial(rate, "--config", str(config), "--value-field", "amount"))
    bench.row("With costs and values, against without", ratio["money"], "x", at_least=0.9)
    rate = partial(bench.service_rate, bench.topic("scored", EVENTS), EVENTS, *SCORED)
    ratio = ratios(rate, points=partial(rate, "--at-fpr", "0.01", "--at-precision", "0.8"))
    bench.row("Scores and a segment: with operating points, against without", ratio["points"], "x")


def _tags(bench):
    topic = bench.topic("tagged", EVENTS)
    loop = partial(rivals.rate, rivals.librdkafka_loop, bench.kafka.address, [topic], EVENTS)
    loop()  # the broker is slower the first time
    ratio = ratios(loop, run=partial(bench.service_rate, topic, EVENTS, "--multi-label"))
    bench.row("100 tags, 3 in each set", ratio["run"] * ratio["reference"], "events/CPU-s")
    bench.row("... against a loop that only reads", ratio["run"], "x", at_least=0.25)
    fewer, more = (_peak(bench, source) for source in (bench.topic("tagged", EVENTS // 2), topic))
    bench.row("... peak size", more, "MB", at_most=200)
    bench.row("... against half as many events", more / fewer, "x", at_most=1.1)


def _peak(bench, topic):
    with bench.service(topic, "--multi-label") as program:
        return memory.peak_while(bench, program, lambda: " ready: " in program.log())
