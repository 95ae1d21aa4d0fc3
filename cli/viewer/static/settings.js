// The form of a scenario's controls. Values stay text, so the page never rounds one.

import { createElement, getElement } from "./dom.js";

function createInput(control, id) {
  if (control.options) {
    const options = control.options.map((label, index) => new Option(label, index));
    return createElement("select", { id }, options);
  }
  return createElement("input", { id, type: "text", placeholder: "as written" });
}

function createField(label, input, buttons = []) {
  return createElement(
    "div",
    { class: "control" },
    createElement("label", { for: input.id }, label),
    createElement("div", { class: "buttons" }, input, buttons),
  );
}

/** Build the form of `scenario`. Each change calls `onChange` with all settings and the world. */
export function createSettingsForm(scenario, onChange) {
  const inputs = new Map();
  const worldInput = createElement("input", {
    id: "world",
    type: "number",
    min: 0,
    value: scenario.world,
  });
  const submitForm = () => {
    const settings = Object.fromEntries([...inputs].map(([name, input]) => [name, input.value]));
    onChange({ settings, world: Number(worldInput.value) });
  };
  const fields = scenario.controls.map((control, index) => {
    const input = createInput(control, `control-${index}`);
    input.value = scenario.settings[control.name];
    inputs.set(control.name, input);
    const buttons = (control.presets?.length > 1 ? control.presets : []).map((preset) => {
      const click = () => {
        input.value = preset;
        submitForm();
      };
      return createElement("button", { type: "button", click }, preset);
    });
    return createField(control.name, input, buttons);
  });
  const form = getElement("settings-form");
  form.replaceChildren(...fields, createField("world", worldInput));
  form.addEventListener("change", submitForm);
  form.addEventListener("submit", (event) => event.preventDefault());
}

/** List the settings of the run of `frame`, whose world has the index `world`. */
export function renderAppliedSettings(frame, world) {
  const labels = [...frame.applied, `world = ${world}`];
  const chips = labels.map((label) => createElement("span", { class: "chip" }, label));
  getElement("applied").replaceChildren(...chips);
  getElement("world").max = frame.world_count - 1;
  getElement("world").labels[0].textContent = `world, 0 to ${frame.world_count - 1}`;
}
