"""A simulated model that routes support tickets to three teams, for docs/tutorial.md.

It prints JSON events, one on each line:

    python examples/tickets.py history    # the last two days, with 5% mistakes
    python examples/tickets.py incident   # forty seconds, in which one version of the app breaks it
    python examples/tickets.py canary     # a second model: more accurate, but bad at a rare class
"""

import json
import random
import sys
import time

SHARES = {"billing": 0.55, "bug": 0.4, "refund": 0.05}
APPS = ("4.1.0", "4.2.0", "4.2.1")
DAY = 86_400


def ticket(when, version="v1", broken_app=None):
    (team,) = random.choices(list(SHARES), list(SHARES.values()))
    app, mistakes = random.choice(APPS), 0.05
    if version == "v2":
        mistakes = 0.35 if team == "refund" else 0.005
    if app == broken_app:
        mistakes = 0.6
    others = [other for other in SHARES if other != team]
    event = {
        "y_true": team,
        "y_pred": random.choice(others) if random.random() < mistakes else team,
        "model_version": version,
        "app": app,
        "channel": random.choice(("chat", "mail")),
        "timestamp": round(when, 3),
    }
    print(json.dumps(event))


def history():
    now = time.time()
    for age in range(2 * DAY, 60, -4):  # It ends before an incident can begin.
        ticket(now - age)


def incident():
    now = time.time()
    for number in range(2000):
        ticket(now - 40 + number / 50, broken_app="4.2.1")


def canary():
    now = time.time()
    for number in range(10_000):
        ticket(now - 5 + number / 2000, random.choice(("v1", "v2")))


if __name__ == "__main__":
    modes = {"history": history, "incident": incident, "canary": canary}
    if len(sys.argv) != 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    random.seed(0)
    modes[sys.argv[1]]()
