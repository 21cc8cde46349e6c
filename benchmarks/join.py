"""The join. Ids are random, and so is the order in which labels find their predictions."""

import shutil
import time
from random import Random
from statistics import median

from benchmarks import rivals, traffic
from benchmarks.bench import in_turn, median_ratio, peak_megabytes
from benchmarks.sizes import sized

WAITING, PAIRS = sized(2_000_000), sized(1_000_000)
STEADY_SECONDS = sized(40, 2)


def predictions(numbers):
    template = '{"id":"%s","model":"m","y_pred":"class-1"}'
    return ((template % key).encode() for key in traffic.uuids(numbers))


def labels(numbers):
    template = '{"id":"%s","y_true":"class-1"}'
    return ((template % key).encode() for key in traffic.uuids(numbers))


def megabytes(directory):
    return (directory / "state.db").stat().st_size / 1e6


def run(bench):
    _speed(bench)
    _size(bench)
    _steady(bench)


def prepare(bench, peaks=None):
    """A state with 2 million waiting is to meet a million more predictions, and a million labels.

    This gives the two topics, and what measures the pairs: per CPU-second, and by the clock.
    It adds each run's peak size to `peaks`.
    """
    topic, other = (bench.kafka.create(partitions=4) for _ in range(2))
    filled, state = bench.directory / f"filled-{topic}", bench.directory / "joining"
    flags = ["--labels-topic", other, "--state-dir"]
    bench.fill(topic, predictions(range(WAITING)))
    with bench.service(topic, *flags, filled) as program:
        program.ready(600)
    bench.fill(topic, predictions(range(WAITING, WAITING + PAIRS)))
    bench.fill(other, labels(Random(0).sample(range(WAITING), PAIRS)))

    def rates():
        shutil.rmtree(state, ignore_errors=True)
        with bench.service(topic, *flags, shutil.copytree(filled, state)) as program:
            start = time.monotonic()
            spent = bench.cpu_until(program)
            seconds = time.monotonic() - start
            assert program.ready().window("m")["events"] == PAIRS
            if peaks is not None:
                peaks.append(peak_megabytes(program))
        return PAIRS / spent, PAIRS / seconds

    return [topic, other], rates


def _speed(bench):
    by_the_clock, peaks = [], []
    topics, rates = prepare(bench, peaks)

    def rate():
        per_cpu_second, per_second = rates()
        by_the_clock.append(per_second)
        return per_cpu_second

    def loop():
        return rivals.rate(rivals.librdkafka_loop, bench.kafka.address, topics, 2 * PAIRS) / 2

    found = in_turn(3, join=rate, loop=loop)
    ratio = median_ratio(found["join"], found["loop"])
    bench.timed("Pairs, with 2 million waiting", median(by_the_clock), "a second", at_least=50_000)
    bench.ratio("... against a loop that only reads both topics", ratio, at_least=0.25)
    bench.row("... peak size", max(peaks), "MB")


def _size(bench):
    topic, other = (bench.kafka.create(partitions=4) for _ in range(2))
    state, waiting = bench.directory / f"large-{topic}", 5 * WAITING
    bench.fill(topic, predictions(range(waiting)))
    with bench.service(topic, "--labels-topic", other, "--state-dir", state) as program:
        bench.cpu_until(program)
        peak = peak_megabytes(program)
        assert program.ready().scrape().total("join_pending_events") == waiting
    bench.row("Peak size, with 10 million waiting", peak, "MB", at_most=300)
    bench.row("... on disk", megabytes(state), "MB")
    start = time.monotonic()
    with bench.service(topic, "--labels-topic", other, "--state-dir", state):
        bench.row("... to start again", time.monotonic() - start, "s")
    shutil.rmtree(state)


def _steady(bench):
    """10,000 predictions a second, half of them labelled, for eight horizons."""
    topic, other = (bench.kafka.create(partitions=4) for _ in range(2))
    state, sizes = bench.directory / f"steady-{topic}", []
    flags = ["--labels-topic", other, "--state-dir", state, "--checkpoint-interval", "1s"]
    with bench.service(topic, *flags, "--join-horizon", "5s") as program:
        start = program.ready() and time.monotonic()
        for second in range(1, STEADY_SECONDS + 1):
            bench.fill(topic, predictions(range(second * 10_000, (second + 1) * 10_000)))
            bench.fill(other, labels(range((second - 1) * 10_000, second * 10_000, 2)))
            time.sleep(max(0, start + second - time.monotonic()))
            sizes.append(megabytes(state))
    growth = 100 * (sizes[-1] / sizes[STEADY_SECONDS // 2 - 1] - 1)
    measure = "The file's growth in the second half of 40 steady seconds"
    bench.row(measure, growth, "%", at_most=5)
