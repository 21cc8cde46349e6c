"""Messages that a real Debezium wrote for simulated rows.

`python -m tests.decode.debezium [SCENARIO ...]` records them again.
"""

from pathlib import Path
from typing import NamedTuple

from tests.decode.debezium.scenarios import SCENARIOS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "debezium"


class Message(NamedTuple):
    key: bytes
    #: None in a tombstone.
    value: bytes | None
    #: Debezium's letter: r for a snapshot, c, u or d. None for a tombstone.
    op: str | None
    #: The whole row in the database after the change, or before it for a delete.
    row: dict


def file_of(name):
    """It has a line for each message: the key, a tab and the value, byte for byte."""
    return FIXTURES / f"{name}.tsv"


def load(name):
    """A scenario's messages in their order, each with the change that caused it."""
    lines = [line.partition(b"\t") for line in file_of(name).read_bytes().splitlines()]
    return [
        Message(key, value or None, op, row)
        for (key, _, value), (op, row) in zip(lines, SCENARIOS[name].causes(), strict=True)
    ]
