"""Diagnostics for input of which so much is rejected that the rest may not be representative."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from streameval.caveat import Caveat, Withheld
from streameval.errors import Reason, UsageError

#: The default of `--max-rejected`: the share of events that may be unreadable.
MAX_REJECTED = 0.01
#: Fewer rejects than this are accidents, and no sign that a kind of event is misread.
_SEVERAL = 10
#: These reasons lose events that may have had both labels, so they can cause a refusal.
_UNREADABLE: tuple[Reason, ...] = (
    "invalid_label",
    "invalid_time",
    "future_time",
    "invalid_score",
    "invalid_weight",
)
#: If more than this share is rejected, the warning is grave: the metrics cover a minority.
MOST = 0.5
_FIXES: dict[Reason, str] = {
    "missing_field": (
        "check --truth-field and --prediction-field; "
        "--allow-unlabelled takes events without a truth"
    ),
    "invalid_label": "if those are probabilities, give them as --score-field, with a --threshold",
    "invalid_time": "check --time-field",
    "future_time": "check --time-field",
    "invalid_score": "check --score-field",
    "invalid_weight": "check --weight-field",
    "too_many_models": "check --model-field, or raise --max-models",
}
_DEFAULT_FIX = "if they are not meant to count, leave them out with --where, or mend their producer"


def checked_limit(share: float) -> float:
    if not 0 <= share <= 1:
        raise UsageError("the share that may be rejected must lie between 0 and 1, such as 0.05")
    return share


def rejected_ratio(counted: int, rejected: Mapping[Reason, int]) -> float:
    """Give the share of the events that are rejected. A tombstone is no event."""
    total = sum(count for reason, count in rejected.items() if reason != "tombstone")
    return total / (total + counted) if total else 0.0


def many_rejects(
    counted: int,
    rejected: Mapping[Reason, int],
    examples: Mapping[Reason, str],
    limit: float = MAX_REJECTED,
    are_rows: bool = False,
) -> Iterator[Caveat]:
    """Withhold all metrics if over `limit` of the events are unreadable, or else warn of many.

    Tombstones and events without a truth could count in no metric, so they withhold nothing. A
    malformed message counts as unreadable only with `are_rows`, when it is a row of a file.
    """
    lost = Counter[Reason]({why: count for why, count in rejected.items() if why != "tombstone"})
    reasons = (*_UNREADABLE, "malformed", "too_large") if are_rows else _UNREADABLE
    unread = Counter[Reason]({why: lost[why] for why in reasons if lost[why] > 0})
    is_refused = unread.total() >= _SEVERAL and rejected_ratio(counted, unread) > limit
    lost = unread if is_refused else lost
    if (ratio := rejected_ratio(counted, lost)) > min(limit, MAX_REJECTED):
        reason = max(lost, key=lost.__getitem__)
        example = f" ({examples[reason]:.300})" if reason in examples else ""
        often = "mostly" if 2 * lost[reason] > lost.total() else "most often"
        text = (
            f"{lost.total():,} of {lost.total() + counted:,} events are rejected ({ratio:.1%}), "
            f"and are in no metric; {often} {reason}{example}; {_FIXES.get(reason, _DEFAULT_FIX)}"
        )
        if is_refused:
            allowed = math.ceil(100 * ratio) / 100
            text += f". To score the rest as it is, add --max-rejected {allowed:g}"
        withholds: Withheld | None = "all" if is_refused and counted else None
        yield Caveat("many_rejects", text, is_grave=ratio > MOST, withholds=withholds)


def only_rejects(topic: str) -> Caveat:
    """Warn of a topic from which every message so far was rejected."""
    return Caveat(
        "only_rejects",
        "all that was read from it so far was rejected, and `streameval check` tells why. Once "
        "the settings are mended, it is read again",
        topic=topic,
        is_grave=True,
    )
