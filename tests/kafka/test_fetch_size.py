"""The size of librdkafka's fetches, from simulated statistics."""

import json

import numpy as np

from streameval.kafka.fetch_size import SMALLEST, FetchSize

#: What a client gains between two reports: responses and their bytes, messages and theirs.
PLAIN = 50, 50 * 16_000, 8000, 50 * 15_000
SQUEEZED = 2, 16_000, 1000, 20_000_000
IDLE = 1, 100, 0, 0


def after(*gains):
    size = FetchSize()
    for totals in np.cumsum(gains, axis=0).tolist():
        names = "rx", "rx_bytes", "rxmsgs", "rxmsg_bytes"
        size.update(json.dumps(dict(zip(names, totals, strict=True))))
    return size.bytes


def test_it_grows_only_where_small_fetches_hold_the_reading_back():
    assert after(IDLE, PLAIN) == after(PLAIN, *[IDLE] * 50) == 1 << 20
    assert after(IDLE, (5, 1000, 5, 500)) == SMALLEST
    assert after((10, 10_000_000, 100_000, 9_000_000)) == SMALLEST


def test_messages_that_have_once_grown_much_keep_it_small():
    assert after(SQUEEZED, *[PLAIN] * 20) <= 2 * SMALLEST
    assert after(PLAIN, *[SQUEEZED] * 10) <= 2 * SMALLEST


def test_a_response_that_is_still_being_unpacked_tells_nothing():
    assert after((1, 8192, 0, 0)) == SMALLEST


def test_a_new_client_counts_from_zero():
    assert after(PLAIN, PLAIN, tuple(-gain for gain in PLAIN), PLAIN) == 1 << 20
