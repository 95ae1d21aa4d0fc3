// The citation graph of a short transcript.

import { createLegend, createLineSymbol, createSvgElement } from "./dom.js";

const MAX_REPORTS = 60;
const MIN_COLUMN_WIDTH = 24;
const MAX_COLUMN_WIDTH = 80;
const ROW_HEIGHT = 25;
const RADIUS = 10;
const CITED_STYLE = { stroke: "#7d8794" };
const HIDDEN_STYLE = { stroke: "#d7301f", "stroke-dasharray": "3 3" };
const FILLS = { observation: "#a8dbb9", repeat: "white", fault: "#fbb4a8" };

/** Return each report's column and row by number. A report lies to the right of its parents. */
function assignCells(reports) {
  const cells = new Map();
  const rowCounts = [];
  for (const report of reports) {
    const parents = [...report.cites, ...report.true_cites].filter((number) => cells.has(number));
    const column = Math.max(-1, ...parents.map((number) => cells.get(number).column)) + 1;
    rowCounts[column] = (rowCounts[column] ?? 0) + 1;
    cells.set(report.number, { column, row: rowCounts[column] - 1 });
  }
  return { cells, columnCount: rowCounts.length, rowCount: Math.max(...rowCounts) };
}

function drawCircle(category, attributes) {
  return createSvgElement("circle", { fill: FILLS[category], stroke: "#4a5463", ...attributes });
}

function getCategory(report) {
  if (report.fault) return "fault";
  return report.is_observation ? "observation" : "repeat";
}

function createGraphLegend(reports) {
  const createSymbol = (category) =>
    createSvgElement(
      "svg",
      { width: 14, height: 14 },
      drawCircle(category, { cx: 7, cy: 7, r: 6 }),
    );
  const entries = [
    [createSymbol("observation"), "real observation"],
    [createSymbol("repeat"), "repeat or opinion"],
    [createLineSymbol(CITED_STYLE), "is cited by, to the right"],
  ];
  if (reports.some((report) => report.fault)) {
    entries.push(
      [createSymbol("fault"), "lineage false or hidden"],
      [createLineSymbol(HIDDEN_STYLE), "hidden true origin"],
    );
  }
  return createLegend(entries);
}

/** Return the graph of `reports` and its legend, or no element if it would not be legible. */
export function createCitationGraph(reports, width) {
  if (!reports.length || reports.length > MAX_REPORTS) return [];
  const { cells, columnCount, rowCount } = assignCells(reports);
  const columnWidth = Math.min(MAX_COLUMN_WIDTH, width / columnCount);
  if (columnWidth < MIN_COLUMN_WIDTH) return [];
  const getPosition = (number) => {
    const { column, row } = cells.get(number);
    return { x: (column + 0.5) * columnWidth, y: (row + 0.7) * ROW_HEIGHT };
  };
  const drawEdge = (parent, child, style) => {
    const [start, end] = [parent, child].map(getPosition);
    // An edge along a row would pass behind the reports between its ends.
    const sag = Math.abs(end.x - start.x) > 1.5 * columnWidth ? ROW_HEIGHT : 0;
    const control = `${(start.x + end.x) / 2},${(start.y + end.y) / 2 + sag}`;
    const d = `M${start.x},${start.y}Q${control} ${end.x},${end.y}`;
    return createSvgElement("path", { d, fill: "none", ...style });
  };
  const edges = reports.flatMap(({ number, cites, true_cites }) => [
    ...cites.map((parent) => drawEdge(parent, number, CITED_STYLE)),
    ...true_cites
      .filter((parent) => !cites.includes(parent))
      .map((parent) => drawEdge(parent, number, HIDDEN_STYLE)),
  ]);
  const nodes = reports.flatMap((report) => {
    const { x, y } = getPosition(report.number);
    return [
      drawCircle(getCategory(report), { cx: x, cy: y, r: RADIUS }),
      createSvgElement("text", { x, y, dy: 4, "text-anchor": "middle" }, report.number),
    ];
  });
  const height = (rowCount + 0.4) * ROW_HEIGHT;
  const attributes = { width, height, role: "img", "aria-label": "The citations between reports" };
  return [createSvgElement("svg", attributes, edges, nodes), createGraphLegend(reports)];
}
