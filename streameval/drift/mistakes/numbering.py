"""The former home of `MONITORED_CLASSES`."""

from streameval.drift.spec import MONITORED_CLASSES

WATCHED = MONITORED_CLASSES
