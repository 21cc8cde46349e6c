"""The settings for scaling out, where workers write tallies (partial counts) for `run` to add."""

from streameval.config.config import Config
from streameval.config.reading import checked_topic
from streameval.errors import UsageError
from streameval.kafka.properties import require_read_committed


def tallies_topic(config: Config) -> str | None:
    """Return the topic of tallies, if any, and refuse settings that tallies can't serve."""
    if config.service.tallies_topic is None:
        return None
    if counted := [window.events for window in config.windows() if window.events]:
        raise UsageError(
            f"--window {counted[0]} is a count window, which tallies can't feed: they don't keep "
            "the order of events. Use a time window that holds about as many"
        )
    if config.reading.labels_topic or config.horizon():
        raise UsageError(
            "tallies can't feed a join: they have no ids. Run without --tallies-topic, "
            "or join the two topics first and give the workers the pairs"
        )
    if config.service.tallies_topic in config.inputs:
        raise UsageError("--tallies-topic must be a topic of its own, not one of events")
    require_read_committed(config.service.kafka)
    return checked_topic(config.service.tallies_topic)


def shown_group(config: Config) -> str | None:
    """Return the consumer group to which `run` commits its offsets, only for lag tools to see.

    Workers and `run` may share a config file, so `run` adds a suffix to stay out of their group.
    """
    if config.service.group and config.service.tallies_topic:
        return f"{config.service.group}-reader"
    return config.service.group
