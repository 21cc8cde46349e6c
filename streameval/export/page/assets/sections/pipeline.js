// Whether the service keeps up with Kafka.

// A healthy service is always a little behind, and the table would come and go with each update.
const NOTABLE_LAG = 1000;

function pipelineSection({ pipeline, view, time }) {
  if (!pipeline) return null;
  const { lag, behind, skipped, ignored, last_checkpoint: saved, checkpoint_failures: failures } = pipeline;
  return card({
    id: "pipeline", title: "Pipeline", size: "narrow",
    about: `Read with ${pipeline.client}. Counts are since the service started.`,
    controls: pipeline.kafka_up ? badge("good", "Kafka answers") : badge("bad", "Kafka is not answering"),
  },
    h("dl.facts", null,
      fact("Lag", "messages not yet read", lag === null ? "unknown" : count(lag)),
      fact("Read", "messages, counted or not", count(pipeline.consumed)),
      ignored > 0 && fact("Ignored", "messages that hold no event", count(ignored)),
      skipped > 0 && fact("Skipped", "deleted by Kafka before they were read", count(skipped)),
      view && fact("Late", "this model’s events, too old for the longest window", count(view.late)),
      fact("State saved", saved === null ? "--no-state has turned that off" : "a restart resumes from there",
        saved ? `${duration(time - saved)} ago` : "never"),
      failures > 0 && fact("Failed saves", "the log has the cause", count(failures))),
    behind[0]?.lag >= NOTABLE_LAG && table("Partitions that are behind", [
      { title: "Furthest behind", cell: ({ topic, partition }) => [named(topic), `, partition ${partition}`] },
      numberColumn("Lag", (row) => count(row.lag)),
    ], behind));
}
