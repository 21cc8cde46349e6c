"""Traces a JSON event's way through the service, from bytes to bucket: python -m benchmarks.trace

It lists the modules whose functions run while one batch is read and counted, and the *forms* that
its events take: the classes of which an object is made that holds something for each of them.
Kafka is the tests' fake, and publishing and saving are left out.
"""

import sys
from collections import Counter
from collections.abc import Sized
from unittest.mock import patch

from tests.fake_kafka import NOW
from tests.rig import Rig

#: Nothing else has this length.
EVENTS = 137


def batch(number):
    for n in range(EVENTS):
        truth, prediction = "abc"[n % 3], "abc"[(n + (n % 10 == 0)) % 3]
        yield {"y_true": truth, "y_pred": prediction, "ts": NOW - 99 + 10 * number + n / 1000}


def holds_events(value, depth=3):
    if isinstance(value, Sized) and getattr(value, "ndim", 1) and len(value) == EVENTS:
        return True
    parts = value.values() if isinstance(value, dict) else ()
    parts = value if isinstance(value, tuple | list) else parts
    if type(value).__module__.startswith("streameval") and hasattr(value, "__dict__"):
        parts = vars(value).values()
    return depth > 0 and any(holds_events(part, depth - 1) for part in parts)


def traced(action):
    modules, made = Counter(), []

    def note(frame, event, result):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if event == "call" and module.startswith("streameval"):
            modules[module.removeprefix("streameval.")] += 1
        elif event == "return" and function == "__init__":
            made.append(frame.f_locals.get("self"))
        elif event == "return" and "_cls" in frame.f_locals:  # a named tuple
            made.append(result)

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    ours = (each for each in made if type(each).__module__.startswith("streameval"))
    return modules, dict.fromkeys(type(each).__name__ for each in ours if holds_events(each))


def main():
    rig = Rig()
    with patch.object(rig.service, "publish"), patch.object(rig.service.checkpoints, "save_every"):
        for number in range(9):
            modules, forms = traced(lambda number=number: rig.send(*batch(number)))
            if number in (0, 8):
                print(f"batch {number + 1}: {len(modules)} modules, {len(forms)} forms")
                print(f"  modules: {', '.join(modules)}\n  forms: {', '.join(forms)}")
    assert rig.report().events == 9 * EVENTS


main()
