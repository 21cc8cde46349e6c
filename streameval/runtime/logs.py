"""Applies `--log-level` to streameval's loggers and to those of the Kafka clients."""

import logging


def set_level(level: str) -> None:
    logging.getLogger("streameval").setLevel(level.upper())
    # The clients log each failed attempt, so they are silent unless the level is debug. Even then
    # they stay at INFO, since kafka-python's DEBUG lines have passwords.
    for library in ("kafka", "librdkafka"):
        logging.getLogger(library).setLevel(
            logging.INFO if level == "debug" else logging.CRITICAL + 1
        )
