// The panel of the selected agent.

import { createCitationGraph } from "./citations.js";
import { createElement, getElement, measureWidth, showText, updateOptions } from "./dom.js";
import { createExplanation } from "./explanation.js";
import { formatNumber } from "./format.js";

const MAX_LISTED_SPEAKERS = 6;
const HIDING_FAULTS = ["posed", "uncited"];
const FAULT_LABELS = {
  posed: "poses as a new observation",
  uncited: "lost its citations",
  verdict: "bare verdict",
  miscited: "wrong citation",
  flipped: "reversed",
};

function formatCitations(numbers) {
  return numbers.map((number) => `R${number}`).join(", ");
}

/** Say whom `agent` hears, from the most trusted speaker. */
function describeSpeakers(agent) {
  const speakers = agent.edges
    .filter(([, listener]) => listener === agent.name)
    .sort((first, second) => second[2] - first[2])
    .map(([speaker, , trust]) =>
      trust === null ? speaker : `${speaker} (trust ${formatNumber(trust)})`,
    );
  if (!speakers.length) return "";
  const omittedCount = speakers.length - MAX_LISTED_SPEAKERS;
  const ending = omittedCount > 0 ? ` and ${omittedCount} more` : "";
  return `It hears ${speakers.slice(0, MAX_LISTED_SPEAKERS).join(", ")}${ending}.`;
}

function createReportItem(report) {
  const details = [];
  if (report.agent) details.push(`posted by ${report.agent} in round ${report.round}`);
  if (report.listener) details.push(`only to ${report.listener}`);
  if (report.cites?.length) details.push(`cites ${formatCitations(report.cites)}`);
  if (report.true_cites?.length) details.push(`really from ${formatCitations(report.true_cites)}`);
  else if (report.true_cites && HIDING_FAULTS.includes(report.fault))
    details.push("origin not received");
  const chips = [];
  if (report.is_observation) chips.push(["observation", "real observation"]);
  if (report.fault) chips.push(["fault", FAULT_LABELS[report.fault]]);
  const heading = createElement(
    "div",
    { class: "chips" },
    createElement("b", {}, report.number ? `R${report.number} ${report.author}` : report.author),
    chips.map(([category, label]) => createElement("span", { class: `chip ${category}` }, label)),
    createElement("span", { class: "note" }, details.join("; ")),
  );
  return createElement("li", {}, heading, report.text);
}

function createReportList(agent, update) {
  const { reports, report_count, start, page } = agent;
  if (!report_count) return [createElement("p", { class: "note" }, "No reports so far.")];
  const list = createElement("ol", { class: "reports" }, reports.map(createReportItem));
  if (reports.length === report_count) return [list];
  const end = start + reports.length;
  const createPageButton = (label, target, disabled) =>
    createElement("button", { disabled, click: () => update({ page: target }) }, label);
  const pagination = createElement(
    "div",
    { class: "buttons" },
    createPageButton("Earlier", page - 1, page === 0),
    createPageButton("Later", page + 1, end === report_count),
    `${start + 1} to ${end} of ${report_count.toLocaleString("en")}`,
  );
  return [pagination, list];
}

function createTabContents(frame, width, update) {
  const { agent } = frame;
  const createNote = (text) => createElement("p", { class: "note" }, text);
  if (agent.tab === "belief") return createExplanation(frame, width);
  if (agent.tab === "prompt") {
    return [createNote(agent.note), createElement("pre", { class: "prompt" }, agent.prompt)];
  }
  if (agent.tab === "posts") return createReportList(agent, update);
  const isComplete = agent.reports.length === agent.report_count;
  return [
    createNote(
      "The reports behind this belief, and all that they cite. The agent sees no coloured label.",
    ),
    ...(isComplete ? createCitationGraph(agent.reports, width) : []),
    ...createReportList(agent, update),
  ];
}

/** Show the agent of `frame`. Its buttons call `update` with the changes to the request. */
export function renderInspector(frame, update) {
  const { agent } = frame;
  getElement("agent-name").textContent = agent.name;
  getElement("agent-description").textContent = agent.description;
  showText("speakers", describeSpeakers(agent));
  const names = frame.network.nodes.map(({ name }) => [name, name]);
  const selectedName = agent.is_default ? "" : agent.name;
  updateOptions(getElement("agent"), [["", "Largest error"], ...names], selectedName);
  getElement("listener-control").hidden = !agent.listeners.length;
  updateOptions(
    getElement("listener"),
    agent.listeners.map((name) => [name, name]),
    agent.listener,
  );
  const consultations = agent.advisers.map((adviser) => {
    const click = () => update({ agent: adviser, listener: agent.name, page: 0 });
    return createElement("button", { click }, `Its private consultation with ${adviser}`);
  });
  getElement("consultations").replaceChildren(...consultations);
  for (const button of getElement("tabs").children) {
    button.setAttribute("aria-selected", button.dataset.tab === agent.tab);
    button.disabled = !agent.has_belief && button.dataset.tab !== "posts";
  }
  const panel = getElement("tab-panel");
  panel.replaceChildren(...createTabContents(frame, measureWidth(panel), update));
}

/** Make the panel's controls call `update` with the changes to the request. */
export function bindInspector(update) {
  getElement("agent").addEventListener("change", ({ target }) =>
    update({ agent: target.value || null, listener: null, page: 0 }),
  );
  getElement("listener").addEventListener("change", ({ target }) =>
    update({ agent: getElement("agent-name").textContent, listener: target.value, page: 0 }),
  );
  for (const button of getElement("tabs").children) {
    button.addEventListener("click", () => update({ tab: button.dataset.tab, page: 0 }));
  }
}
