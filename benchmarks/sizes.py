"""How much each section does. `TINY=1` only shows that the sections still run."""

import os

IS_TINY = bool(os.environ.get("TINY"))
HAS_OTHER_SEEDS = "DRIFT_SEED" in os.environ


def sized(full, tiny=None):
    """The full size, or in a tiny run `tiny`, which is a hundredth of it unless given."""
    if not IS_TINY:
        return full
    return max(1, full // 100) if tiny is None else tiny


def first_seed(recorded):
    """The first seed of the recorded results, unless `DRIFT_SEED` chooses another."""
    return int(os.environ.get("DRIFT_SEED", recorded))
