// The network: agents coloured by error or belief, and edges weighted by trust.

import { createColorScale } from "./colors.js";
import {
  createElement,
  createLegend,
  createLineSymbol,
  createSvgElement,
  getElement,
  measureWidth,
} from "./dom.js";
import { formatNumber, formatProbability, shortenName } from "./format.js";

const MAX_RADIUS = 20;
const MIN_RADIUS_FOR_VALUES = 13;
const MAX_HORIZONTAL_LABELS = 18;
const MAX_TRUST_LABELS = 10;
const MAX_LABEL_LENGTH = 13;
const CHARACTER_WIDTH = 6.2;
const NAME_WIDTH = MAX_LABEL_LENGTH * CHARACTER_WIDTH;
const MIN_LABELLED_EDGE_LENGTH = 100;
const EDGE_BEND = 0.1;
const TRUST_COLOR = "#2f6fae";
const NO_TRUST_STYLE = { stroke: "#7d8794", "stroke-width": 1, "stroke-dasharray": "3 3" };
const KINDS = ["source", "human", "model"];

/** Return the size of the drawing, the radius of a node, and each node's position in pixels. */
function computeGeometry(network, width) {
  const { nodes } = network;
  const hasRadialLabels = network.is_ring && nodes.length > MAX_HORIZONTAL_LABELS;
  let height = Math.min(width * 1.15, 560);
  let marginX = 14;
  let marginY = 14;
  if (network.is_ring) {
    const nameLength = Math.max(...nodes.map((node) => node.name.length));
    marginX =
      Math.min(nameLength, MAX_LABEL_LENGTH) * CHARACTER_WIDTH +
      Math.min(MAX_RADIUS + 10, width / 20);
    marginY = hasRadialLabels ? marginX : MAX_RADIUS + 22;
    height = Math.min(height, hasRadialLabels ? 520 : 240 + 14 * nodes.length);
  }
  const spanY = height - 2 * marginY;
  const spanX = Math.min(width - 2 * marginX, spanY * 1.35);
  const radius = Math.min(
    MAX_RADIUS,
    (network.is_ring ? 0.4 : 0.35) * network.spacing * Math.min(spanX, spanY),
  );
  const positions = new Map();
  for (const node of nodes) {
    positions.set(node.name, {
      x: width / 2 + (node.x - 0.5) * spanX,
      y: height / 2 + (node.y - 0.5) * spanY,
      radius: node.name === network.hub ? Math.max(radius, Math.min(1.8 * radius, 16)) : radius,
    });
  }
  const ringCenter = network.is_ring && nodes.length > 4 ? { x: width / 2, y: height / 2 } : null;
  return { width, height, radius, positions, hasRadialLabels, ringCenter };
}

function moveToward(point, target, distance) {
  const fraction = distance / Math.hypot(target.x - point.x, target.y - point.y);
  return {
    x: point.x + (target.x - point.x) * fraction,
    y: point.y + (target.y - point.y) * fraction,
  };
}

function formatPoint({ x, y }) {
  return `${x.toFixed(1)},${y.toFixed(1)}`;
}

/** Return the control point of an edge. It bends to one side, so that opposite edges separate. */
function computeControlPoint(speaker, listener, ringCenter) {
  const [deltaX, deltaY] = [listener.x - speaker.x, listener.y - speaker.y];
  let point = { x: speaker.x + deltaX / 2, y: speaker.y + deltaY / 2 };
  const isCentral = ({ x, y }) => x === ringCenter.x && y === ringCenter.y;
  if (ringCenter && !isCentral(speaker) && !isCentral(listener)) {
    // A straight chord between near agents of a ring would pass behind those between them.
    const centerDistance = Math.hypot(ringCenter.x - point.x, ringCenter.y - point.y);
    const inset = Math.min(0.3 * Math.hypot(deltaX, deltaY), 0.5 * centerDistance);
    if (inset > 0) point = moveToward(point, ringCenter, inset);
  }
  return { x: point.x + deltaY * EDGE_BEND, y: point.y - deltaX * EDGE_BEND };
}

/** Return the path data of the edge between two named agents, and of its arrowhead. */
function traceEdge(speakerName, listenerName, geometry) {
  const [speaker, listener] = [speakerName, listenerName].map((name) =>
    geometry.positions.get(name),
  );
  const control = computeControlPoint(speaker, listener, geometry.ringCenter);
  const arrowLength = Math.min(8, 0.7 * geometry.radius);
  const tip = moveToward(listener, control, listener.radius + 1);
  const base = moveToward(listener, control, listener.radius + 1 + arrowLength);
  const offsetX = (tip.y - base.y) * 0.5;
  const offsetY = (base.x - tip.x) * 0.5;
  const corners = [1, -1].map((sign) => ({
    x: base.x + sign * offsetX,
    y: base.y + sign * offsetY,
  }));
  return {
    line: `M${formatPoint(speaker)}Q${formatPoint(control)} ${formatPoint(base)}`,
    arrow: `M${[tip, ...corners].map(formatPoint).join("L")}Z`,
    length: Math.hypot(listener.x - speaker.x, listener.y - speaker.y),
    midpoint: {
      x: (speaker.x + listener.x) / 4 + control.x / 2,
      y: (speaker.y + listener.y) / 4 + control.y / 2,
    },
  };
}

function getEdgeStyle(trust, widthScale = 1) {
  if (trust === null) return NO_TRUST_STYLE;
  return { stroke: TRUST_COLOR, "stroke-width": (0.4 + 3.6 * trust) * widthScale };
}

/** Return a layer of `edges`, with one path for each trust value, since there may be thousands. */
function drawEdges(edges, geometry, opacity) {
  const widthScale = Math.min(1, geometry.radius / 14);
  const tracesByTrust = new Map();
  for (const [speaker, listener, trust] of edges) {
    const level = trust === null ? null : Math.round(trust * 20) / 20;
    if (!tracesByTrust.has(level)) tracesByTrust.set(level, []);
    tracesByTrust.get(level).push(traceEdge(speaker, listener, geometry));
  }
  const paths = [...tracesByTrust].flatMap(([trust, traces]) => {
    const style = getEdgeStyle(trust, widthScale);
    const joinTraces = (key) => traces.map((trace) => trace[key]).join("");
    return [
      createSvgElement("path", { d: joinTraces("line"), fill: "none", ...style }),
      createSvgElement("path", { d: joinTraces("arrow"), fill: style.stroke }),
    ];
  });
  return createSvgElement("g", { opacity }, paths);
}

/** Return the trust of those `edges` that are long enough for a label. */
function drawTrustLabels(edges, geometry) {
  return edges.flatMap(([speaker, listener, trust]) => {
    const { length, midpoint } = traceEdge(speaker, listener, geometry);
    if (length < MIN_LABELLED_EDGE_LENGTH) return [];
    const attributes = {
      ...midpoint,
      dy: 4,
      "text-anchor": "middle",
      class: "outlined trust-label",
    };
    return [createSvgElement("text", attributes, formatNumber(trust))];
  });
}

/** Return the names of the hub and of the selected agent, for a network too large to name all. */
function drawMainNames({ network, agent }, geometry) {
  const names = network.is_ring ? [] : new Set([network.hub ?? agent.name, agent.name]);
  return [...names].map((name) => {
    const { x, y, radius } = geometry.positions.get(name);
    let anchor = "middle";
    if (x < NAME_WIDTH / 2) anchor = "start";
    if (x > geometry.width - NAME_WIDTH / 2) anchor = "end";
    const offset = y < 2 * radius + 20 ? radius + 16 : -radius - 7;
    const attributes = { x, y: y + offset, "text-anchor": anchor, class: "outlined name" };
    return createSvgElement("text", attributes, shortenName(name, MAX_LABEL_LENGTH));
  });
}

/** Return the edges whose trust is printed: all if they are few, or else the selected agent's. */
function selectLabelledEdges(network, agent) {
  const hasTrust = ([, , trust]) => trust !== null;
  const candidates = [
    network.edges,
    agent.edges.filter(([, listener]) => listener === agent.name),
    agent.edges,
  ].map((edges) => edges.filter(hasTrust));
  if (!network.is_ring) return [];
  return candidates.find((edges) => edges.length && edges.length <= MAX_TRUST_LABELS) ?? [];
}

function drawShape(kind, radius, attributes) {
  if (kind === "human") return createSvgElement("circle", { r: radius, ...attributes });
  const half = radius * 0.9;
  const d =
    kind === "model"
      ? `M${-half},${-half}H${half}V${half}H${-half}Z`
      : `M0,${-radius}L${radius},0L0,${radius}L${-radius},0Z`;
  return createSvgElement("path", { d, ...attributes });
}

/** Return the name of `node`, on the outer side of the ring. */
function drawName(node, radius, hasRadialLabels) {
  const isCentral = node.x === 0.5 && node.y === 0.5;
  const angle = isCentral ? Math.PI / 2 : Math.atan2(node.y - 0.5, node.x - 0.5);
  const [cosine, sine] = [Math.cos(angle), Math.sin(angle)];
  const distance = radius + 9;
  let attributes = { x: cosine * distance, y: sine * distance, dy: 4 + 5 * sine };
  attributes["text-anchor"] = cosine > 0 ? "start" : "end";
  if (hasRadialLabels && !isCentral) {
    const degrees = (angle * 180) / Math.PI + (cosine > 0 ? 0 : 180);
    attributes = {
      ...attributes,
      dy: 4,
      transform: `rotate(${degrees},${attributes.x},${attributes.y})`,
    };
  } else if (Math.abs(cosine) < 0.01) {
    attributes["text-anchor"] = "middle";
  }
  const name = shortenName(node.name, MAX_LABEL_LENGTH);
  return createSvgElement("text", { class: "outlined", ...attributes }, name);
}

function describeNode(node) {
  if (!node.belief_count) return `${node.name}: no recorded belief`;
  const scope = node.belief_count > 1 ? `, the mean of ${node.belief_count} private answers` : "";
  const belief = formatProbability(node.log_odds);
  return `${node.name}: ${belief} YES, error ${formatNumber(node.error)}${scope}`;
}

function drawNode(node, frame, geometry, scale, onSelect) {
  const { x, y, radius } = geometry.positions.get(node.name);
  const bin = node.belief_count ? scale.findBin(node) : { color: "white" };
  const children = [createSvgElement("title", {}, describeNode(node))];
  if (node.name === frame.agent.name) {
    const style = { fill: "white", stroke: "black", "stroke-width": 2 };
    children.push(drawShape(node.kind, radius + 4.5, style));
  }
  children.push(drawShape(node.kind, radius, { fill: bin.color, stroke: "#4a5463" }));
  if (node.belief_count && radius >= MIN_RADIUS_FOR_VALUES) {
    const attributes = { dy: 4, "text-anchor": "middle", class: bin.isDark && "inverted" };
    children.push(createSvgElement("text", attributes, scale.formatValue(node)));
  }
  const name = frame.network.is_ring ? drawName(node, radius, geometry.hasRadialLabels) : null;
  return createSvgElement(
    "g",
    { class: "agent", transform: `translate(${x},${y})`, click: () => onSelect(node.name) },
    createSvgElement("g", { class: "node", "data-name": node.name }, children),
    name,
  );
}

function createShapeSymbol(kind, fill) {
  const shape = drawShape(kind, 6, { fill, stroke: "#4a5463" });
  return createSvgElement("svg", { width: 14, height: 14, viewBox: "-7 -7 14 14" }, shape);
}

function createNetworkLegends(network, scale) {
  const colors = scale.bins.map((bin) => [createShapeSymbol("human", bin.color), bin.label]);
  if (network.nodes.some((node) => !node.belief_count)) {
    colors.push([createShapeSymbol("human", "white"), "no belief"]);
  }
  const symbols = KINDS.filter((kind) => network.nodes.some((node) => node.kind === kind)).map(
    (kind) => [createShapeSymbol(kind, "white"), kind],
  );
  if (network.nodes.some((node) => node.kind === "human")) {
    symbols.push(
      ...[0.1, 0.9].map((trust) => [createLineSymbol(getEdgeStyle(trust)), `trust ${trust}`]),
    );
  }
  if (network.nodes.some((node) => node.kind === "model")) {
    symbols.push([createLineSymbol(NO_TRUST_STYLE), "to a model, which keeps no trust"]);
  }
  let note =
    "Arrows go from speaker to listener. Select an agent to see why it believes what it does.";
  if (network.edges.length < network.edge_count) {
    note += ` Of ${network.edge_count.toLocaleString("en")} edges, only its own are drawn.`;
  }
  const noteElement = createElement("p", { class: "note" }, note);
  return [createLegend(colors, scale.title), createLegend(symbols), noteElement];
}

/** Draw the network of `frame` in the colour `mode`. A click calls `onSelect` with a name. */
export function renderNetwork(frame, mode, onSelect) {
  const { network, agent } = frame;
  const width = measureWidth(getElement("network"));
  const geometry = computeGeometry(network, width);
  const scale = createColorScale(mode, frame.misled_error);
  const isFaint = ([speaker, listener]) =>
    !network.is_ring && (speaker === network.hub || listener === network.hub);
  const opacity = network.edge_count > 6 * network.nodes.length ? 0.2 : 0.4;
  const svg = createSvgElement(
    "svg",
    { width, height: geometry.height, role: "img", "aria-label": "The network of agents" },
    drawEdges(network.edges.filter(isFaint), geometry, 0.08),
    drawEdges(
      network.edges.filter((edge) => !isFaint(edge)),
      geometry,
      opacity,
    ),
    drawEdges(agent.edges, geometry, agent.edges.length > 60 ? 0.15 : 1),
    network.nodes.map((node) => drawNode(node, frame, geometry, scale, onSelect)),
    drawTrustLabels(selectLabelledEdges(network, agent), geometry),
    drawMainNames(frame, geometry),
  );
  getElement("network").replaceChildren(svg);
  getElement("network-legend").replaceChildren(...createNetworkLegends(network, scale));
}
