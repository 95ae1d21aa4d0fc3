// The state of the tab, and its playback controls.

import { fetchFrame, fetchJson } from "./client.js";
import { getElement, showText } from "./dom.js";
import { bindInspector, renderInspector } from "./inspector.js";
import { renderNetwork } from "./network.js";
import { renderCharts, renderFindings } from "./overview.js";
import { createSettingsForm, renderAppliedSettings } from "./settings.js";

const ROUND_INTERVAL_MS = 900;
const MIN_INTERVAL_MS = 150;
const PLAYBACK_DURATION_MS = 30_000;
const WIDE_SCREEN = matchMedia("(min-width: 900px)");

let frame = null;
let shownRequest = null; // the request of `frame`
let request = null; // the latest request, which may not have been sent yet
let isFetching = false;
let isPlaying = false;
let playTimer = null;

function selectAgent(agent, listener = null) {
  updateRequest({ agent, listener, page: 0 });
  if (!WIDE_SCREEN.matches) getElement("inspector").scrollIntoView({ behavior: "smooth" });
}

function isAtEnd() {
  return frame.step === frame.step_count || Boolean(frame.error);
}

function renderPlayback() {
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  getElement("back").disabled = frame.step === 0;
  getElement("step").disabled = isAtEnd();
  getElement("round-label").textContent = frame.round_label;
  getElement("round").max = frame.round_count - 1;
  if (!isFetching) getElement("round").value = frame.round ?? 0;
  getElement("episode-controls").hidden = frame.episode_count === 1;
  getElement("episode").max = frame.episode_count - 1;
  getElement("episode").value = frame.episode;
  getElement("episode-range").textContent = `of ${frame.episode_count - 1}`;
  getElement("previous-episode").disabled = frame.episode === 0;
  getElement("next-episode").disabled = frame.episode === frame.episode_count - 1;
}

function renderFrame() {
  document.querySelector("main").hidden = !frame.agent;
  showText("error", frame.error && `The run stopped: ${frame.error}. Reset starts it again.`);
  renderPlayback();
  renderAppliedSettings(frame, shownRequest.world);
  if (!frame.agent) return; // all agents have been removed
  renderFindings(frame);
  renderNetwork(frame, getElement("color-mode").value, selectAgent);
  renderInspector(frame, updateRequest);
  renderCharts(frame, selectAgent);
}

/** Show `error`, and return to the request whose frame is on the screen. */
function rejectRequest(rejectedRequest, error) {
  if (shownRequest && rejectedRequest.settings !== shownRequest.settings) {
    showText("settings-error", `Not applied: ${error.message}`);
  } else {
    showText("error", error.message);
  }
  if (request === rejectedRequest && shownRequest) request = shownRequest;
  isPlaying = false;
}

/** Fetch and draw frames, one at a time, until that of the latest request is shown. */
async function synchronizeFrame() {
  isFetching = true;
  document.body.setAttribute("aria-busy", true);
  let sentRequest;
  do {
    sentRequest = request;
    try {
      frame = await fetchFrame(sentRequest, (activity) => showText("activity", activity));
    } catch (error) {
      const isLatest = request === sentRequest;
      rejectRequest(sentRequest, error);
      if (isLatest) break;
      continue;
    }
    shownRequest = { ...sentRequest, step: frame.step, restart: false };
    if (request === sentRequest)
      request = frame.is_partial ? { ...request, restart: false } : shownRequest;
    else if (sentRequest.restart) request = { ...request, restart: false };
    renderFrame();
  } while (request !== shownRequest);
  isFetching = false;
  document.body.setAttribute("aria-busy", false);
  if (frame) schedulePlayback();
}

function updateRequest(changes) {
  request = { ...request, ...changes };
  if (!isFetching) synchronizeFrame();
}

function schedulePlayback() {
  clearTimeout(playTimer);
  if (isAtEnd()) isPlaying = false;
  renderPlayback();
  if (!isPlaying) return;
  const interval = Math.max(MIN_INTERVAL_MS, PLAYBACK_DURATION_MS / frame.step_count);
  const advance = () => updateRequest({ step: frame.step + 1 });
  playTimer = setTimeout(advance, Math.min(interval, ROUND_INTERVAL_MS));
}

function seekStep(step, changes = {}) {
  isPlaying = false;
  clearTimeout(playTimer);
  updateRequest({ step: Math.max(0, Math.min(step, frame.step_count)), ...changes });
}

/** Go to the last round of `episode`, where its outcome is. */
function seekEpisode(episode) {
  seekStep((Math.max(0, Math.floor(episode)) + 1) * frame.round_count);
}

function togglePlayback() {
  if (isPlaying) {
    seekStep(frame.step);
  } else {
    isPlaying = true;
    updateRequest({ step: isAtEnd() ? 1 : frame.step + 1 });
  }
  renderPlayback();
}

function bindPlayback() {
  const listen = (id, event, listener) => getElement(id).addEventListener(event, listener);
  listen("play", "click", togglePlayback);
  listen("back", "click", () => seekStep(Math.min(request.step, frame.step) - 1));
  listen("step", "click", () => seekStep(request.step + 1));
  listen("reset", "click", () => seekStep(0, { restart: true }));
  listen("round", "input", ({ target }) =>
    seekStep(frame.episode * frame.round_count + Number(target.value) + 1),
  );
  listen("episode", "change", ({ target }) => seekEpisode(Number(target.value)));
  listen("previous-episode", "click", () => seekEpisode(frame.episode - 1));
  listen("next-episode", "click", () => seekEpisode(frame.episode + 1));
  listen("color-mode", "change", renderFrame);
  let width = innerWidth;
  addEventListener("resize", () => {
    if (innerWidth !== width) renderFrame(); // a phone changes only the height as it scrolls
    width = innerWidth;
  });
}

const scenario = await fetchJson("api/scenario");
document.title = `${scenario.name} · relayloop`;
getElement("scenario-name").textContent = scenario.name;
getElement("scenario-description").textContent = scenario.description;
getElement("settings").open = WIDE_SCREEN.matches;
createSettingsForm(scenario, (changes) => {
  showText("settings-error", "");
  updateRequest(changes);
});
bindInspector(updateRequest);
request = { settings: scenario.settings, world: scenario.world, step: scenario.step };
await synchronizeFrame();
bindPlayback();
