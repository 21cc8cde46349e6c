// What could not be counted, and why.

const REASONS = {
  malformed: "Can’t be read as an event.",
  missing_field: "A label or id is absent, null or empty.",
  invalid_label: "A label or id is a fraction, a list, an object or too long.",
  invalid_time: "The time can’t be read, or is before 1970.",
  future_time: "The time is over five minutes ahead of the clock.",
  invalid_score: "It has no prediction, and its score is not a probability from 0 to 1.",
  invalid_weight: "A weight is negative, or not a finite number.",
  too_large: "The message is over the size limit.",
  too_many_models: "A new model, past --max-models.",
  tombstone: "The record’s value is null.",
};

function rejectPlace({ file, line, topic, partition, offset }) {
  if (file === undefined) return [named(topic), `, partition ${partition}, offset ${offset}`];
  return [named(file), line != null && `, line ${line}`];
}

function rejectsSection({ rejected, latest_rejects: latest, guesses }) {
  const examples = state.live ? [...latest].reverse() : latest;
  const [rows, more] = shortened("rejects", examples, 3);
  const guessed = guesses.slice(0, 5).map((text) => h("p.about", null, text, "."));
  if (!rejected.length) return guessed.length > 0 && h("div.full", { key: "guesses", id: "guesses" }, guessed);
  return card({
    id: "rejects", title: "Rejects", size: "wide",
    about: "Input that could not be counted, for all models and windows. It is in no metric.",
  },
    table("Rejects by reason", [
      { title: "Reason", cell: ({ reason }) => code(reason) },
      { title: "Meaning", class: "prose", cell: ({ reason }) => REASONS[reason] },
      numberColumn("Count", (row) => count(row.count)),
    ], rejected),
    rows.length > 0 && table("Examples of rejects", [
      { title: state.live ? "Latest" : "Examples", cell: rejectPlace },
      { title: "What was wrong", class: "prose", cell: ({ reason, detail }) => detail || reason },
    ], rows),
    more,
    state.live && h("p.about", null, READING_AGAIN),
    guessed);
}
