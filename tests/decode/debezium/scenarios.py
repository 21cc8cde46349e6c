"""Tables, the simulated rows that are written to them, and Debezium's settings for each."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

NOON = datetime(2025, 12, 25, 12, 0, 0, 123456, UTC)


@dataclass(frozen=True)
class Scenario:
    #: In SQL. A collection in MongoDB has none.
    columns: str | None
    #: Each is an op and the columns that it sets, with the row's `id`. Those of op r come first.
    changes: list
    #: A clause of ALTER TABLE.
    alter: str = "REPLICA IDENTITY FULL"
    settings: dict = field(default_factory=dict)

    def causes(self):
        """For each message, its op and the whole row."""
        rows = {}
        for op, columns in self.changes:
            row = rows[columns["id"]] = rows.get(columns["id"], {}) | columns
            yield op, row
            if op == "d" and "transforms" not in self.settings:
                yield None, row

    def under(self, settings):
        return replace(self, settings=self.settings | settings)


def _inserts(*names):
    """Makes inserts from rows of values for these columns, and numbers them from 1."""
    return lambda *rows: [
        ("c", {"id": number, **dict(zip(names, row, strict=True))})
        for number, row in enumerate(rows, 1)
    ]


def _pair(number, y_true, y_pred):
    at = NOON + timedelta(seconds=number)
    return {"id": number, "y_true": y_true, "y_pred": y_pred, "at": at, "note": None}


LIFE = Scenario(
    "id int PRIMARY KEY, y_true text, y_pred text, at timestamptz, note text",
    [
        ("r", _pair(1, "cat", "cat")),
        ("c", _pair(2, None, "dog")),
        ("u", {"id": 2, "y_true": "cat"}),
        ("u", {"id": 2, "note": "checked"}),
        ("c", _pair(3, "dog", "dog")),
        ("d", {"id": 2}),
    ],
)

_NUMBERS = _inserts("y_true", "y_pred", "score")(
    (Decimal(1), Decimal(1), Decimal("0.9731")),
    (Decimal(0), Decimal(1), Decimal("0.5000")),
    (Decimal(0), Decimal(0), Decimal("0.0000")),
    (Decimal(-1), Decimal(200), Decimal("0.0128")),
    (None, Decimal(1), Decimal("1.0000")),
)
NUMERIC = Scenario(
    "id int PRIMARY KEY, y_true numeric(3,0), y_pred numeric(3,0), score numeric(5,4)", _NUMBERS
)
NO_SCALE = Scenario("id int PRIMARY KEY, y_true numeric, y_pred numeric, score numeric", _NUMBERS)


def _moments(at):
    micros = at.replace(tzinfo=None)
    return at.date(), micros.replace(microsecond=at.microsecond // 1000 * 1000), micros, at


TIMES = Scenario(
    "id int PRIMARY KEY, y_true text, y_pred text, "
    "day date, at_ms timestamp(3), at_us timestamp(6), at timestamptz",
    _inserts("y_true", "y_pred", "day", "at_ms", "at_us", "at")(
        ("cat", "cat", *_moments(NOON)),
        ("cat", "dog", *_moments(NOON + timedelta(days=1))),
    ),
)

DEFAULT = Scenario(
    "id int PRIMARY KEY, y_true text DEFAULT 'legit', y_pred text",
    [
        *_inserts("y_true", "y_pred")(("legit", "legit"), (None, "fraud")),
        ("u", {"id": 2, "y_true": "fraud"}),
    ],
)

# The note must stay in the row and fills it, so PostgreSQL moves even short values out of it.
_LONG_LABEL = "electronics/computers/accessories/keyboards"
TOAST = Scenario(
    "id int PRIMARY KEY, y_true text, y_pred text, result jsonb, note text, seen int",
    [
        *_inserts("y_true", "y_pred", "result", "note", "seen")(
            (_LONG_LABEL, "cat", {"y_true": _LONG_LABEL, "y_pred": "cat"}, "x" * 2100, 0)
        ),
        ("u", {"id": 1, "seen": 1}),
    ],
    alter="ALTER note SET STORAGE PLAIN",
)

JSONB = Scenario(
    "id int PRIMARY KEY, result jsonb, scores jsonb",
    _inserts("result", "scores")(
        ({"y_true": "cat", "y_pred": "cat"}, {"cat": 0.75, "dog": 0.25}),
        ({"y_true": "cat", "y_pred": "dog"}, {"cat": 0.4, "dog": 0.6}),
        ({"y_true": None, "y_pred": "dog"}, {"cat": 0.1, "dog": 0.9}),
    ),
)

_KEY = {"id": Decimal(1001), "day": date(2025, 12, 25)}
KEY = Scenario(
    "id numeric(10,0), day date, y_true text, y_pred text, PRIMARY KEY (id, day)",
    [
        ("c", {**_KEY, "y_true": None, "y_pred": "cat"}),
        ("u", {"id": _KEY["id"], "y_true": "dog"}),
        ("d", {"id": _KEY["id"]}),
    ],
)

_FLATTEN = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
}
_WITH_SCHEMAS = {
    "life": LIFE,
    "numeric": NUMERIC,
    "numeric_no_scale": NO_SCALE,
    "times": TIMES,
    "times_nanoseconds": TIMES.under({"time.precision.mode": "nanoseconds"}),
    "default": DEFAULT,
    "toast": TOAST,
    "jsonb": JSONB,
    "flattened": LIFE.under(_FLATTEN),
    "key": KEY,
    "mongodb": replace(LIFE, columns=None),
}
_BARE = {"converter.schemas.enable": "false"}

#: A name that ends in `_bare` has no schemas in its messages.
SCENARIOS = {
    **_WITH_SCHEMAS,
    **{f"{name}_bare": scenario.under(_BARE) for name, scenario in _WITH_SCHEMAS.items()},
    "default_null_kept": DEFAULT.under({"converter.replace.null.with.default": "false"}),
    "times_connect": TIMES.under({"time.precision.mode": "connect"}),
    "numeric_as_string_bare": NUMERIC.under({"decimal.handling.mode": "string", **_BARE}),
    "numeric_as_double_bare": NUMERIC.under({"decimal.handling.mode": "double", **_BARE}),
    "life_default_identity_bare": replace(LIFE, alter="REPLICA IDENTITY DEFAULT").under(_BARE),
}
