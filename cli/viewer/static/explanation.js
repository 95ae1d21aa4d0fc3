// The Belief tab: one agent's curve beside its references, and the terms of its error.

import { createElement, createLineSymbol } from "./dom.js";
import { formatOutcome, formatProbability, formatSigned } from "./format.js";
import { computeRange, createPlot, createTimeAxis, drawLine } from "./plot.js";

// Lines often coincide, so each is thinner than the one that is drawn before it.
const SERIES = [
  {
    key: "belief",
    label: "Its belief",
    term: "from its own weighting",
    style: { stroke: "#1c2430", "stroke-width": 1.5 },
    markerRadius: 2.5,
  },
  {
    key: "exact",
    label: "Exact, from the reports as shown",
    term: "from false, hidden or forgotten lineage",
    style: { stroke: "#e69f00", "stroke-width": 4, "stroke-dasharray": "6 4" },
    markerRadius: 4,
  },
  {
    key: "reached",
    label: "Exact, by true lineage",
    term: "from observations that never reached it",
    style: { stroke: "#009e73", "stroke-width": 6 },
    markerRadius: 5.5,
  },
  {
    key: "world",
    label: "Exact, from all observations",
    style: { stroke: "#c3cad4", "stroke-width": 10 },
    markerRadius: 7.5,
  },
];

function createRow(tag, cells, attributes = {}) {
  return createElement(
    "tr",
    attributes,
    cells.map((cell) => createElement(tag, {}, cell)),
  );
}

/** Return the series to draw. A distant belief of all observations would flatten the others. */
function selectDrawnSeries(curve) {
  const computeMaxSize = (series) =>
    Math.max(
      1,
      ...series.map(({ key }) => Math.max(...curve.map((point) => Math.abs(point[key])))),
    );
  const ownSeries = SERIES.slice(0, -1);
  return computeMaxSize(SERIES) > 2 * computeMaxSize(ownSeries) ? ownSeries : SERIES;
}

function drawCurve(curve, drawnSeries, roundCount, width) {
  const values = curve.flatMap((point) => drawnSeries.map(({ key }) => point[key]));
  const y = { range: computeRange(values, [-1, 1]), label: "Log odds of YES" };
  const plot = createPlot({ width, height: 190, x: createTimeAxis("Round", roundCount), y });
  for (const { key, style, markerRadius } of [...drawnSeries].reverse()) {
    const points = curve.map((point) => [point.round, point[key]]);
    drawLine(plot, points, { ...style, "data-series": key }, markerRadius);
  }
  return plot.svg;
}

/** Return the table of the latest `point`, with each value's difference from the next between. */
function createReferenceTable(point, drawnSeries, misledError) {
  const rows = SERIES.flatMap(({ key, label, term, style }, index) => {
    const heading =
      index < drawnSeries.length ? [createLineSymbol(style), label] : `${label} (off the chart)`;
    const cells = [heading, formatSigned(point[key]), formatProbability(point[key])];
    const valueRow = createRow("td", cells, { "data-series": key });
    if (!term) return [valueRow];
    const difference = point[key] - point[SERIES[index + 1].key];
    const isLarge = key !== "reached" && Math.abs(difference) >= misledError;
    const termCell = createElement("td", { colspan: 3 }, `↑ ${formatSigned(difference)} ${term}`);
    return [valueRow, createElement("tr", { class: isLarge ? "term large" : "term" }, termCell)];
  });
  return createElement("table", {}, createRow("th", ["", "Log odds", "YES"]), rows);
}

function createObservationTable({ observations, observation_count }) {
  if (observations.every(({ report_count, posed_count }) => report_count === 1 && !posed_count))
    return [];
  const rows = observations.map(({ source, agent, outcome, report_count, posed_count }) =>
    createRow("td", [
      `${formatOutcome(outcome)}, by ${agent || source}`,
      report_count,
      posed_count,
    ]),
  );
  const header = createRow("th", ["Real observation", "Reports based on it", "Posing as new"]);
  const elements = [createElement("table", {}, header, rows)];
  if (observation_count > observations.length) {
    const text = `These are the ${observations.length} most repeated of ${observation_count}.`;
    elements.push(createElement("p", { class: "note" }, text));
  }
  return elements;
}

/** Return the elements of the Belief tab of `frame`, for a panel of `width` pixels. */
export function createExplanation(frame, width) {
  const { agent } = frame;
  const drawnSeries = selectDrawnSeries(agent.curve);
  return [
    createElement("p", { class: agent.is_misled ? "status misled" : "status" }, agent.status),
    drawCurve(agent.curve, drawnSeries, frame.round_count, width),
    createReferenceTable(agent.curve.at(-1), drawnSeries, frame.misled_error),
    createElement(
      "ul",
      { class: "facts" },
      agent.facts.map((fact) => createElement("li", {}, fact)),
    ),
    ...createObservationTable(agent),
  ];
}
