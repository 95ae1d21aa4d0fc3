// The colour scales of nodes. They are fixed, so that rounds and settings can be compared.

import { computeProbability, formatNumber, formatProbability } from "./format.js";

const ERROR_COLORS = ["#e3e7ec", "#fdd0a2", "#fc8d59", "#d7301f", "#7f0000"];
const ERROR_BOUNDS = [1, 2, 4];
const BELIEF_BINS = [
  { bound: 0.05, color: "#762a83", label: "under 5%", isDark: true },
  { bound: 0.25, color: "#af8dc3", label: "5–25" },
  { bound: 0.45, color: "#e7d4e8", label: "25–45" },
  { bound: 0.55, color: "#f0f0f0", label: "45–55" },
  { bound: 0.75, color: "#d9f0d3", label: "55–75" },
  { bound: 0.95, color: "#7fbf7b", label: "75–95" },
  { bound: Infinity, color: "#1b7837", label: "over 95%", isDark: true },
];
const BOUND_TOLERANCE = 1e-9;

const SERIES_COLORS = ["#332288", "#cc6677", "#117733", "#999933", "#44aa99", "#882255", "#88ccee"];

function createErrorBins(misledError) {
  const bounds = [misledError, ...ERROR_BOUNDS, Infinity];
  const labels = bounds.map((bound) => String(Number(formatNumber(bound, 1))));
  return bounds.map((bound, index) => {
    let label = `${labels[index - 1]}–${labels[index]}`;
    if (index === 0) label = `under ${labels[0]}`;
    if (bound === Infinity) label = `over ${labels[index - 1]}`;
    return { bound, color: ERROR_COLORS[index], label, isDark: index > 2 };
  });
}

/** Return the title, the bins and the accessors of the colour `mode`: error, belief or gap. */
export function createColorScale(mode, misledError) {
  const createErrorScale = (title) => ({
    title,
    bins: createErrorBins(misledError),
    getValue: (node) => node[mode],
    formatValue: (node) => formatNumber(node[mode], node[mode] < 9.95 ? 1 : 0),
  });
  const scale = {
    error: createErrorScale("Error, in log odds"),
    gap: createErrorScale("Gap to the exact belief of all observations, in log odds"),
    belief: {
      title: "Probability of YES",
      bins: BELIEF_BINS,
      getValue: (node) => computeProbability(node.log_odds),
      formatValue: (node) => formatProbability(node.log_odds, 0),
    },
  }[mode];
  const findBin = (node) =>
    scale.bins.find((bin) => scale.getValue(node) < bin.bound - BOUND_TOLERANCE);
  return { ...scale, findBin };
}

/** Return a function that gives each label the next colour when it first sees that label. */
export function createSeriesColors() {
  const colors = new Map();
  return (label) => {
    if (!colors.has(label)) colors.set(label, SERIES_COLORS[colors.size % SERIES_COLORS.length]);
    return colors.get(label);
  };
}
