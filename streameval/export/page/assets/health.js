// Why the numbers on show can't be trusted. The badge, the notices and the title all say this.

const STUCK_SECONDS = 30;

/** The gravest first. Each has a `tone`, a `word` for the badge, a `title` and a `text`. */
function troubles(data) {
  const trouble = (tone, word, title, ...text) => ({ tone, word, title, text });
  if (state.silentSince !== null) {
    return [trouble("bad", "No answer", "The service is not answering.",
      data && isCurrent() && `These numbers are from ${moment(data.time, true, state.silentSince)} UTC. `,
      "Check that it is running; this page keeps trying.")];
  }
  if (!data) return [];
  const [{ pipeline }, { warnings }] = [data, data.view ?? data];
  const rejected = sum(data.rejected.filter(({ reason }) => reason !== "tombstone").map((reject) => reject.count));
  const grave = warnings.filter((warning) => warning.grave && !warning.withholds);
  return [
    state.reportAge > STUCK_SECONDS && trouble("bad", "Stuck", "The service is stuck.",
      `It has made no report since ${moment(data.time, true)} UTC. Restart it.`),
    pipeline?.not_alive && trouble("bad", "Stuck", "The service is stuck.", sentence(pipeline.not_alive), "."),
    pipeline?.not_ready && trouble("bad", ...whyNotReady(pipeline), sentence(pipeline.not_ready)),
    ...grave.map((warning) => trouble("bad", "Rejecting",
      warning.code === "only_rejects" ? "Earlier events were rejected." : "Most events are rejected.",
      warning.topic !== null && ["Topic ", named(warning.topic), ": "], warning.message, ". ",
      pipeline && warning.code !== "only_rejects" && READING_AGAIN)),
    !data.warnings.some((warning) => warning.grave) && rejected > data.counted && trouble("warn", "Incomplete", "Most events so far were rejected.",
      `They are in no metric: ${count(rejected)}, against ${count(data.counted)} counted. `, pipeline && READING_AGAIN),
    pipeline?.skipped > 0 && trouble("warn", "Incomplete", "Events were lost.",
      `Kafka deleted ${plural(pipeline.skipped, "message")} before they were read.`),
    pipeline?.is_saving_failed && trouble("warn", "Not saving", "The state can’t be saved.",
      "Check the free space of its disk; the log has the cause."),
    data.is_over_budget && trouble("warn", "Incomplete", "The memory budget is spent.",
      "No new model, class or segment value gets a place. See ", code("--max-state-size"), "."),
  ].filter(Boolean);
}

const READING_AGAIN = "Once a setting is mended, a topic with nothing counted, or with withheld numbers, is read again by itself.";

function whyNotReady({ kafka_up: isUp, is_behind: isBehind }) {
  if (!isUp) return ["No Kafka", "Kafka is not answering, so no new events are counted."];
  if (isBehind) return ["Behind", "The service is behind, so the newest events are missing."];
  return ["Not ready", "The service is not ready, so these numbers may be incomplete."];
}
