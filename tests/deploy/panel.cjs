// What Grafana's table would show. Reads {panel, answers, theme} as JSON, and writes the columns.
// The transformations and display processors are Grafana's own. Two parts of its server are not
// in the package, and are imitated: the Prometheus data source and the list of field options.
const fs = require("node:fs");
const { JSDOM } = require("jsdom");

const { window } = new JSDOM("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
// A dependency logs a banner, and standard output is for the result.
globalThis.console = new console.Console(process.stderr);

const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

const OPTIONS = ["unit", "decimals", "min", "max", "color", "thresholds", "mappings", "links"];

// An empty answer still gives a frame, with no column for any label.
function frameOf([refId, series], _, answers) {
  const names = new Set(series.flatMap(([labels]) => Object.keys(labels).sort()));
  const labelFields = [...names].map((name) => ({
    name,
    type: "string",
    values: series.map(([labels]) => labels[name] ?? ""),
  }));
  const time = { name: "Time", type: "time", values: series.map(() => 0) };
  const value = {
    name: answers.length > 1 ? `Value #${refId}` : "Value",
    type: "number",
    values: series.map(([, text]) => Number(text.replace("inf", "Infinity"))),
  };
  return grafana.createDataFrame({ refId, fields: [time, ...labelFields, value] });
}

function fieldOptions() {
  const common = { process: (value) => value, shouldApply: () => true };
  return new grafana.FieldConfigOptionsRegistry(() => [
    ...OPTIONS.map((id) => ({ ...common, id, name: id, path: id })),
    { ...common, id: "custom.cellOptions", name: "cells", path: "cellOptions", isCustom: true },
  ]);
}

function cellsOf(field) {
  const isFilled = field.config.custom.cellOptions?.type === "color-background";
  return field.values.map((value, row) => {
    const display = field.display(value);
    return {
      text: grafana.formattedValueToString(display),
      background: isFilled ? display.color : null,
      links: field.getLinks({ valueRowIndex: row }).map((link) => link.href),
    };
  });
}

// The one variable that depends on the cell. The others are left as they are.
function withCellValue(text, variables) {
  const { field, rowIndex } = variables.__dataContext.value;
  return text.replace("${__value.raw:percentencode}", encodeURIComponent(field.values[rowIndex]));
}

async function main() {
  const { panel, answers, theme } = JSON.parse(fs.readFileSync(0, "utf8"));
  const transformers = new Map(
    Object.values(grafana.standardTransformers).map((each) => [each.id, each]),
  );
  grafana.standardTransformersRegistry.setInit(() =>
    [...transformers].map(([id, transformation]) => ({ id, name: id, transformation })),
  );
  const frames = Object.entries(answers).map(frameOf);
  const shown = grafana.applyFieldOverrides({
    data: await lastValueFrom(grafana.transformDataFrame(panel.transformations, frames)),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: fieldOptions(),
    replaceVariables: withCellValue,
    theme: grafana.createTheme({ colors: { mode: theme } }),
  });
  const tables = shown.map((frame) =>
    frame.fields.map((field) => [grafana.getFieldDisplayName(field, frame), cellsOf(field)]),
  );
  process.stdout.write(JSON.stringify(tables));
}

main();
