"""Comparing JSON reports."""

import re

import pytest

_SCALARS = {float, int, str, bool, type(None)}


def differences(now, then, tolerance=0, reworded=(), path="report"):
    """Where `now` lacks something of `then`, or has another value. It may have more keys.

    `tolerance` is relative: numpy sums in another order on another processor, which moves a
    metric's last digits. The keys in `reworded` must be there, with any value.
    """
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{path}.{key} is missing"
            elif key not in reworded and not _is_same_scalar(now[key], value):
                yield from differences(now[key], value, tolerance, reworded, f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for place, pair in enumerate(zip(now, then, strict=True)):
            if not _is_same_scalar(*pair):
                yield from differences(*pair, tolerance, reworded, f"{path}[{place}]")
    elif now != (pytest.approx(then, rel=tolerance, abs=0) if isinstance(then, float) else then):
        yield f"{path} is {now!r:.80}, and was {then!r:.80}"


def allow_for_weighted_intervals(now, then, is_new=False, has_weights=False):
    """They had Kish's size. Events that are counted anew give them each share's own variance.

    That is so in a window of the last N, which stores events, and with `is_new` in all windows.
    """
    if isinstance(now, list) and isinstance(then, list):
        for pair in zip(now, then, strict=False):
            allow_for_weighted_intervals(*pair, is_new, has_weights)
    if not (isinstance(now, dict) and isinstance(then, dict)):
        return
    has_weights |= then.get("effective_events") not in (None, then.get("events"))
    for key in then.keys() & now.keys():
        if is_new and has_weights and re.fullmatch(r"(accuracy|precision|recall)_\w+_bound", key):
            assert now[key] == pytest.approx(then[key], abs=0.2), (now, then)
            now[key] = then[key]
        is_anew = is_new or key.startswith("last_")
        allow_for_weighted_intervals(now[key], then[key], is_anew, has_weights)


def _is_same_scalar(now, then):
    """Most values are, and this is far quicker than `pytest.approx`."""
    return type(now) is type(then) and type(now) in _SCALARS and now == then


def without_examples(value):
    """They are a sample, so they depend on how the events were batched."""
    if isinstance(value, dict):
        return {key: without_examples(item) for key, item in value.items() if key != "examples"}
    return list(map(without_examples, value)) if isinstance(value, list) else value
