// For each segment, which is an attribute of events such as sex: how evenly the model treats its values.

function fairnessSections({ view }) {
  return view.fairness.map(({ segment, figures, notes }, at) => card({
    id: `fairness-${at}`, title: ["Fairness by ", named(segment)],
    about: "Each figure compares the two values that are furthest apart. Among small values, chance alone makes a gap.",
  },
    figures.length > 0 && table("Fairness", [
      { title: "Figure", class: "prose", cell: (row) => [row.title, h("small", null, row.about)] },
      numberColumn("Value", (row) => h("b", null, row.is_difference ? inPoints(row.value) : ratio(row.value))),
      { title: "Set by", class: "prose", cell: (row) => row.set_by },
    ], figures),
    notes.map((note) => h("p.about", null, note))));
}
