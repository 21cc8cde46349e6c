"""Simulated events with all that shifts, segment alarms and examples need."""

from random import Random

from tests.fake_kafka import NOW

CLASSES, REGIONS = ("cat", "dog", "fox"), ("<b>eu</b>", "us", "asia", "africa", "oceania")
SETTINGS = {"baseline_events": 4000, "segment": ("region",), "confidence_field": "p"}


def events(count, first=0, broken=None, abstentions=0.0, **changed):
    """Ten a second, with 5% errors. The region that is `broken` has 50%."""
    random, found = Random(first), []
    for number in range(first, first + count):
        truth, region = random.choice(CLASSES), random.choice(REGIONS)
        is_wrong = random.random() < (0.5 if region == broken else 0.05)
        guess = random.choice([other for other in CLASSES if other != truth]) if is_wrong else truth
        event = {
            "id": f"e{number}",
            "y_true": truth,
            "y_pred": None if random.random() < abstentions else guess,
            "p": round(random.uniform(0.4, 1), 3),
            "region": region,
            "note": "<i>" + "x" * 300,
            "ts": NOW - 2000 + number / 10,
        }
        found.append(event | changed)
    return found
