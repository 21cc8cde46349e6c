// Shifts: changes in the model's predictions or scores. Finding them needs no labels.

function shiftsSection(data) {
  const { view } = data;
  if (!view.baseline || (view.last_event === null && !view.predictions)) return null;
  const about = "A shift says that the model's output has changed. That needs no labels, and is no proof that it got worse.";
  const [rows, more] = shortened("shifts", newestFirst(view.shifts), 6);
  const controls = !view.shifts_complete && badge("plain", "Baseline incomplete");
  return card({ id: "shifts", title: "Shifts", about, controls },
    rows.length ? table("Shifts", [
      { title: "State", cell: shiftBadge },
      { title: "Share of", cell: shiftSubject },
      CHANGE_COLUMN,
      numberColumn("Events", alarmCount),
      ...timeColumns(data, rows),
    ], rows) : nothing("No shifts."),
    more);
}

function shiftBadge(shift) {
  if (!isActive(shift)) return alarmBadge(shift);
  return shift.frozen ? badge("bad", "Frozen") : badge("warn", shift.provisional ? "Provisional" : "Active");
}

function shiftSubject(shift) {
  if (shift.signal === "abstention") return "Events without a prediction";
  if (shift.signal === "score") return ["Scores below ", h("b", null, threshold(shift.below))];
  return ["Predictions of ", h("b", null, named(shift.class))];
}
