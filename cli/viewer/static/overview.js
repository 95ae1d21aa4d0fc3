// The findings about all agents, and the charts of their errors and trust.

import { createSeriesColors } from "./colors.js";
import {
  createElement,
  createLegend,
  createLineSymbol,
  createSvgElement,
  getElement,
  measureWidth,
} from "./dom.js";
import { formatNumber, formatOutcome, formatSigned } from "./format.js";
import { computeRange, createPlot, createTimeAxis, drawLine } from "./plot.js";

const CHART_HEIGHT = 200;
const DASH_PATTERNS = [undefined, "7 4", "2 3"];

const getSeriesColor = createSeriesColors();

/** Show the question, and who is misled in each group. */
export function renderFindings(frame) {
  getElement("question").textContent = frame.question;
  getElement("truth").textContent = `True answer: ${formatOutcome(frame.truth)}`;
  const items = frame.groups.map(({ label, sentence, misled_count }) =>
    createElement(
      "li",
      { class: misled_count > 0 && "misled" },
      createElement("b", {}, label),
      `: ${sentence}`,
    ),
  );
  if (frame.round === null) {
    items.push(createElement("li", {}, "Nobody has a belief yet. Press Play or Step."));
  }
  getElement("findings").replaceChildren(...items);
  getElement("reports").textContent = frame.round === null ? "" : frame.reports;
  getElement("definition").textContent =
    "An agent’s error is its distance from the exact belief of the real observations that " +
    `reached it. It counts as misled from ${formatNumber(frame.misled_error, 1)} in log odds.`;
}

function drawPoint(plot, point, selectedAgent, onSelect) {
  const isSelected =
    point.agent === selectedAgent.name && point.listener === selectedAgent.listener;
  const audience = point.listener === null ? "" : ` to ${point.listener}`;
  const values = `${formatSigned(point.log_odds)} against ${formatSigned(point.reference)}`;
  const attributes = {
    class: "point",
    cx: plot.scaleX(point.reference),
    cy: plot.scaleY(point.log_odds),
    r: isSelected ? 6 : 4.5,
    fill: getSeriesColor(point.group),
    "fill-opacity": 0.55,
    stroke: isSelected && "black",
    "stroke-width": 2,
    click: () => onSelect(point.agent, point.listener),
  };
  const title = createSvgElement("title", {}, `${point.agent}${audience}: ${values}`);
  return createSvgElement("circle", attributes, title);
}

function drawScatter(frame, width, onSelect) {
  const values = frame.points.flatMap((point) => [point.log_odds, point.reference]);
  const range = computeRange(values, [-1, 1]);
  const plot = createPlot({
    width,
    height: CHART_HEIGHT,
    x: { range, label: "Exact, by true lineage" },
    y: { range, label: "Belief, in log odds" },
  });
  const diagonalStyle = { stroke: "#7d8794", "stroke-dasharray": "4 3" };
  drawLine(
    plot,
    range.map((value) => [value, value]),
    diagonalStyle,
    0,
  );
  plot.svg.append(...frame.points.map((point) => drawPoint(plot, point, frame.agent, onSelect)));
  const entries = frame.groups.map(({ label }) => {
    const circle = createSvgElement("circle", {
      cx: 5,
      cy: 5,
      r: 4.5,
      fill: getSeriesColor(label),
    });
    return [createSvgElement("svg", { width: 10, height: 10 }, circle), label];
  });
  return [plot.svg, createLegend([...entries, [createLineSymbol(diagonalStyle), "no error"]])];
}

function drawHistory(series, width, x, yLabel) {
  const values = series.flatMap(({ points }) => points.map(([, value]) => value));
  const y = { range: computeRange(values, [0, 1]), label: yLabel };
  const plot = createPlot({ width, height: CHART_HEIGHT, x, y });
  const entries = series.map(({ label, points }, index) => {
    const style = {
      stroke: getSeriesColor(label),
      "stroke-width": 2,
      "stroke-dasharray": DASH_PATTERNS[index % DASH_PATTERNS.length],
    };
    drawLine(plot, points, style);
    return [createLineSymbol(style), label];
  });
  return [plot.svg, createLegend(entries)];
}

/** Draw the charts of `frame`. A click on a belief calls `onSelect` with its agent and listener. */
export function renderCharts(frame, onSelect) {
  const charts = [];
  if (frame.points.length) {
    charts.push([
      "Each belief against its own reference",
      (width) => drawScatter(frame, width, onSelect),
    ]);
  }
  const hasEpisodes = frame.episode_count > 1;
  const roundAxis = createTimeAxis("Round", frame.round_count);
  const episodeAxis = createTimeAxis("Episode", frame.episode_count);
  const addHistory = (title, series, axis, yLabel) => {
    if (series.length) charts.push([title, (width) => drawHistory(series, width, axis, yLabel)]);
  };
  const { round, episode } = frame.history;
  const errorLabel = "Mean error, in log odds";
  if (hasEpisodes) {
    addHistory("Error by episode", episode.error, episodeAxis, errorLabel);
    addHistory("Trust in each group, by episode", episode.trust, episodeAxis, "Mean trust");
  } else {
    addHistory("Error by round", round.error, roundAxis, errorLabel);
    addHistory("Trust in each group, by round", round.trust, roundAxis, "Mean trust");
  }
  const figures = charts.map(([title]) =>
    createElement("figure", {}, createElement("h3", {}, title)),
  );
  const container = getElement("charts");
  container.hidden = !charts.length;
  // Measuring empty figures would shorten the page, and the browser would then scroll it.
  container.style.minHeight = `${container.offsetHeight}px`;
  container.replaceChildren(...figures);
  const widths = figures.map(measureWidth);
  charts.forEach(([, drawChart], index) => figures[index].append(...drawChart(widths[index])));
  container.style.minHeight = "";
}
