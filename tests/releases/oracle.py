"""The confidence sequences in plain Python, for events of equal weights."""

import math
from collections import defaultdict


def bounds(total, variance, size, level=0.95):
    radius = math.sqrt((variance + 25) * math.log((variance + 25) / (25 * (1 - level) ** 2)))
    return [total / size, max(-1, (total - radius) / size), min(1, (total + radius) / size)]


def paired(champion, challenger, level=0.95):
    """From whether each was right, event by event: wins, losses, the difference and its bounds."""
    both = list(zip(champion, challenger, strict=True))
    wins, losses = both.count((False, True)), both.count((True, False))
    return [wins, losses, *bounds(wins - losses, wins + losses, len(both), level)]


def unpaired(champion, challenger):
    """From each one's events, as their step and whether they were right."""
    steps = defaultdict(lambda: ([], []))
    for side, events in enumerate((champion, challenger)):
        for step, is_right in events:
            steps[step][side].append(is_right)
    u = v = w = 0
    for first, second in steps.values():
        if first and second:
            n1, n2, x1, x2 = len(first), len(second), first.count(False), second.count(False)
            n, x = n1 + n2, x1 + x2
            u += (x1 * n2 - x2 * n1) / n
            v += n1 * n2 * x * (n - x) / (n * n * (n - 1))
            w += n1 * n2 / n
    return [None, None, *(bounds(u, v, w) if w else [None] * 3)]


def numbers(comparison):
    """The same of a comparison in a JSON report."""
    ends = ("", "_lower_bound", "_upper_bound")
    keys = ["wins", "losses", *(f"accuracy_difference{end}" for end in ends)]
    return [comparison[key] for key in keys]
