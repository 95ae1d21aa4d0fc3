// Element construction. Strings always become text nodes, so users' text is never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MIN_DRAWING_WIDTH = 260;

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

/** Return an HTML element. A function among `attributes` listens to the event of that name. */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

/** Return an SVG element, with the arguments of `createElement`. */
export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

export function getElement(id) {
  return document.getElementById(id);
}

/** Return the width in pixels of a drawing that fills `element`. */
export function measureWidth(element) {
  return Math.max(element.clientWidth, MIN_DRAWING_WIDTH);
}

/** Set the text of the element `id`, and hide the element if `text` is empty. */
export function showText(id, text) {
  getElement(id).textContent = text;
  getElement(id).hidden = !text;
}

/** Give `select` the `[value, label]` pairs `options`. Equal options stay, so an open list does. */
export function updateOptions(select, options, selectedValue) {
  const isUnchanged =
    select.options.length === options.length &&
    options.every(([value], index) => select.options[index].value === value);
  if (!isUnchanged) {
    select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  }
  select.value = selectedValue;
}

/** Return a legend of `[symbol, label]` pairs, after an optional `title`. */
export function createLegend(entries, title = null) {
  const items = entries.map(([symbol, label]) => createElement("span", {}, symbol, label));
  const heading = title ? createElement("b", {}, title) : null;
  return createElement("div", { class: "legend" }, heading, items);
}

/** Return a short line with the SVG stroke attributes `style`, for a legend. */
export function createLineSymbol(style) {
  const line = createSvgElement("path", { d: "M0,6H24", ...style });
  return createSvgElement("svg", { width: 24, height: 12 }, line);
}
