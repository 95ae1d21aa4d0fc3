// Axes and lines for the charts.

import { createSvgElement } from "./dom.js";

const MARGIN = { left: 46, right: 12, top: 8, bottom: 34 };
const MAX_MARKED_POINTS = 25;

/** Return about `count` round values within `[low, high]`, at least `minStep` apart. */
function listTicks([low, high], count, minStep = 0) {
  const roughStep = (high - low) / count;
  const magnitude = 10 ** Math.floor(Math.log10(roughStep));
  const roundStep = [1, 2, 5, 10]
    .map((factor) => factor * magnitude)
    .find((step) => step >= roughStep);
  const step = Math.max(roundStep, minStep);
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; index += 1) {
    ticks.push(Number((index * step).toPrecision(6)));
  }
  return ticks;
}

/** Return a padded range that covers `values` and `minRange`, so noise is not magnified. */
export function computeRange(values, minRange) {
  const low = values.reduce((first, second) => Math.min(first, second), minRange[0]);
  const high = values.reduce((first, second) => Math.max(first, second), minRange[1]);
  const padding = 0.05 * (high - low);
  return [low - padding, high + padding];
}

function formatTick(value) {
  return Math.abs(value) >= 1e5 ? value.toExponential(0) : String(value);
}

/** Return an SVG element with axes, and the scales from data to pixels.
 *
 * Each of `x` and `y` has a `range`, a `label` and optionally the `minStep` of its ticks.
 */
export function createPlot({ width, height, x, y }) {
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const createScale =
    ([low, high], start, end) =>
    (value) =>
      start + ((value - low) / (high - low)) * (end - start);
  const scaleX = createScale(x.range, left, right);
  const scaleY = createScale(y.range, bottom, top);
  const drawText = (text, attributes) =>
    createSvgElement("text", { "text-anchor": "middle", ...attributes }, text);
  const drawGridLine = (tick) =>
    createSvgElement("path", {
      d: `M${left},${scaleY(tick)}H${right}`,
      stroke: tick === 0 ? "#aeb6c2" : "#e7ebf0",
    });
  const yTicks = listTicks(y.range, 6);
  const axes = createSvgElement(
    "g",
    { class: "axis" },
    yTicks.map(drawGridLine),
    yTicks.map((tick) =>
      drawText(formatTick(tick), { x: left - 5, y: scaleY(tick) + 4, "text-anchor": "end" }),
    ),
    listTicks(x.range, 7, x.minStep).map((tick) =>
      drawText(formatTick(tick), { x: scaleX(tick), y: bottom + 14 }),
    ),
    drawText(x.label, { x: (left + right) / 2, y: height - 4 }),
    drawText(y.label, { transform: `translate(11,${(top + bottom) / 2}) rotate(-90)` }),
  );
  const attributes = { width, height, role: "img", "aria-label": `${y.label} by ${x.label}` };
  return { svg: createSvgElement("svg", attributes, axes), scaleX, scaleY };
}

/** Add a line through the `[x, y]` `points` to `plot`, with the SVG stroke attributes `style`. */
export function drawLine(plot, points, style, markerRadius = 2.5) {
  const pixels = points.map(([x, y]) => [plot.scaleX(x), plot.scaleY(y)]);
  plot.svg.append(
    createSvgElement("polyline", { points: pixels.join(" "), fill: "none", ...style }),
  );
  if (pixels.length > MAX_MARKED_POINTS) return;
  for (const [cx, cy] of pixels) {
    plot.svg.append(createSvgElement("circle", { cx, cy, r: markerRadius, fill: style.stroke }));
  }
}

/** Return the x axis of `count` rounds or episodes. */
export function createTimeAxis(label, count) {
  return { label, range: computeRange([count - 1], [0, 1]), minStep: 1 };
}
