from functools import partial

from tests.export.rules.case import Case, alert, series

idle = partial(Case, "StreamevalNoEvents", "warning")
behind = partial(Case, "StreamevalFallingBehind", "warning")
rejects = partial(Case, "StreamevalManyRejects", "warning")
skips = partial(Case, "StreamevalMessagesSkipped", "warning")
events = partial(series, "evaluated_events_total", model="pets")
misfit = partial(Case, "StreamevalWorkerMismatch", "warning")
doubtful = partial(Case, "StreamevalDoubtfulNumbers", "warning")
warned = partial(series, "warning_active", code="disjoint_classes", model="pets")
withheld = partial(Case, "StreamevalNumbersWithheld", "critical")
refused = partial(series, "numbers_withheld", code="disjoint_classes", model="pets")
unjoined = partial(Case, "StreamevalLabelsNotJoining", "warning")
made = partial(series, "join_predictions_total", model="pets")
matches = partial(series, "join_matches_total", model="pets")
due = partial(series, "join_label_due_timestamp_seconds", model="pets")
late = partial(series, "join_labels_late", model="pets")
consumed = partial(series, "consumed_messages_total", topic="t")
rejected = partial(series, "rejected_events_total", topic="t", reason="malformed")
lag = partial(series, "kafka_consumer_lag_messages", topic="t", partition="0")
skipped = partial(series, "kafka_skipped_messages_total", topic="t", partition="0")

SILENT = "has had no events for 15 minutes or more."
UNJOINED = 'Model "pets" makes predictions, but none has got a label for 1h.'
WARNING = "There is a warning about the input of"
MEND = "disjoint_classes. The page and the log say what mends it."
READING = consumed("0+600x60")
BEHIND = 'Reading of topic "t" is 30000 messages behind, and will not catch up within an hour.'
LOST = [alert('Kafka deleted 500 messages of topic "t" before they were read.', topic="t")]

CASES = [
    idle(
        "only unlabelled events", [events(0), series("predictions_total", "0+9x60", model="pets")]
    ),
    idle(
        "one model of two",
        [
            events(5),
            events(5, instance="b"),
            events("0+9x60", model="zoo"),
            consumed(5),
            series("last_event_timestamp_seconds", 60, model="pets"),
        ],
        [alert(f'Model "pets" {SILENT} The newest is 29m 0s old.', model="pets")],
    ),
    idle("no model yet", [consumed(0)], [alert(f'Topic "t" {SILENT}', topic="t")]),
    idle("an event every ten minutes", [events("0x9 1+0x9 2+0x9 3")], minute=29),
    idle(
        "predictions wait for their labels",
        [events(5), series("predictions_total", "0+9x60", model="pets")],
    ),
    unjoined(
        "labels stopped",
        [made("0+9x200"), matches("0+9x20 180+0x180")],
        [alert(UNJOINED, model="pets")],
        minute=100,
    ),
    unjoined("labels trickle in", [made("0+9x200"), matches("0x70 1+0x130")], minute=100),
    unjoined(
        "down for a quarter of an hour before a label is due",
        [made("0+9x85"), matches("5+0x85"), due("9000+0x85")],
        minute=100,
    ),
    unjoined(
        "a model that predicts once a day",
        [made("0x9 500+0x200"), matches("5+0x200"), due("600+0x200"), late("1+0x200")],
        [alert(f"{UNJOINED} One was due by 1970-01-01 00:10:00 +0000 UTC.", model="pets")],
        minute=100,
    ),
    unjoined(
        "--max-label-gap overrules the rhythm",
        [made("0+9x200"), matches("5+0x200"), due("90000+0x200")],
        [alert(UNJOINED, model="pets")],
        minute=100,
        flags=("--max-label-gap", "1h"),
    ),
    unjoined(
        "a longer --max-label-gap does too",
        [made("0+9x200"), matches("0x5 5+0x200"), due("600+0x200"), late("1+0x200")],
        minute=100,
        flags=("--max-label-gap", "2h"),
    ),
    unjoined("a new service", [made("0+9x60"), matches(0)]),
    unjoined("no predictions either", [made("5+0x200"), matches("5+0x200")], minute=100),
    idle("one replica counts", [events(5), events("0+9x60", instance="b")]),
    idle("Kafka's absence is another alert", [events(5), series("kafka_up", 0)]),
    behind(
        "growing, with a partition unknown",
        [lag("0+1000x60"), lag("NaN " * 31, partition="1"), READING],
        [alert(BEHIND, topic="t")],
    ),
    behind(
        "stuck on two replicas",
        [lag(30000), consumed(5), lag(20000, instance="b"), consumed(5, instance="b")],
        [alert(BEHIND, topic="t")],
    ),
    behind("catching up", [lag("60000-1000x60"), READING]),
    behind("a second's worth of a busy topic", [lag(50000), consumed("0+3000000x60")]),
    behind("a few messages", [lag(20), consumed(5)]),
    rejects(
        "a quarter",
        [rejected("0+150x60"), rejected("0+300x60", reason="tombstone"), READING],
        [alert('Topic "t" has rejects at 25% of its messages, mostly malformed.', topic="t")],
    ),
    rejects("a compacted topic", [rejected("0+300x60", reason="tombstone"), READING]),
    rejects("one in a hundred", [rejected("0+6x60"), READING]),
    rejects("one of two on a quiet night", [rejected("0x22 1+0x30"), consumed("0x22 2+0x30")]),
    rejects("no messages", [rejected(0), consumed(0)]),
    skips("while running", [skipped("0x25 500+0x9"), skipped("0x25 500+0x9", instance="b")], LOST),
    skips("before the first scrape", [skipped("_x25 500+0x9")], LOST),
    skips("after a long outage", [skipped("900+0x3 _x22 500+0x9")], LOST),
    skips("long ago", [skipped("0x5 500+0x60")]),
    misfit(
        "now",
        [series("tally_mismatches_total", "0+5x60", setting="segment")],
        [
            alert(
                "A tally worker's setting \"segment\" does not fit the service's.",
                setting="segment",
            )
        ],
    ),
    misfit("mended", [series("tally_mismatches_total", "0+5x9 45+0x50", setting="segment")]),
    doubtful(
        "on two replicas",
        [warned(1), warned(1, instance="b")],
        [alert(f'{WARNING} model "pets": {MEND}', code="disjoint_classes", model="pets")],
    ),
    doubtful(
        "of a topic",
        [series("warning_active", 1, code="disjoint_classes", topic="t")],
        [alert(f'{WARNING} topic "t": {MEND}', code="disjoint_classes", topic="t")],
    ),
    doubtful("for a moment", [warned("_x26 1+0x9")]),
    doubtful("mended", [warned("1+0x15 stale")]),
    doubtful("a refusal has an alert of its own", [warned(1), refused(1)]),
    withheld(
        "on two replicas",
        [refused(1), refused(1, instance="b")],
        [
            alert(
                f'The numbers of model "pets" are withheld, so it is not being watched: {MEND}',
                code="disjoint_classes",
                model="pets",
            )
        ],
    ),
    withheld("mended", [refused("1+0x15 stale")]),
    withheld("a mere warning", [warned(1)]),
    skips("none", [skipped(0)]),
]
