// The faceplates, the model's health and the events, kept fresh.

import { ask, send } from "./commands.js";
import { $, element, notice, shown } from "./dom.js";
import { drawTrends } from "./trends.js";

const SUMMARIES = {
  shadow: "Shadow: watching and learning. The plant's own controller has the actuators.",
  manual: "Manual: nnedge holds the moves that you set.",
  auto: "Auto: nnedge is in control.",
  fallback: "Fallback: the model is not predicting, so nnedge's PID is in control.",
  fault: "Fault: nnedge has stopped controlling. The alarm says why.",
};
const QUESTIONS = {
  auto: "Go to auto? nnedge will move the actuators.",
  manual: "Go to manual? The actuators stay where they are until you set a move.",
  shadow: "Go to shadow? nnedge leaves the actuators at their safe values, and the PLC takes over.",
};
const plates = new Map(), drawn = new Map();
let status, heard = Date.now();

async function change(wanted) {
  show((await send(wanted)) ?? status);
}

// Replacing a list that has not changed would close a menu or drop a selection.
function fill(selector, items, make) {
  const key = JSON.stringify(items);
  if (drawn.get(selector) !== key) $(selector).replaceChildren(...items.flatMap(make));
  drawn.set(selector, key);
}

// Enough to show a third of the tolerance, or a thousandth of the range.
function digitsOf({ value, tolerance, range: [low, high] }) {
  const place = (number) => Math.floor(Math.log10(Math.abs(number)));
  return Math.min(7, Math.max(4, 1 + place(value) - place(tolerance / 3 || (high - low) / 1000)));
}

function plateOf(name, tag, field, label, [min, max]) {
  if (!plates.has(name)) {
    const plate = $("#plate").content.firstElementChild.cloneNode(true), input = $("input", plate);
    $("h2", plate).textContent = name;
    $(".unit", plate).textContent = tag.unit;
    Object.assign(input, { min, max, placeholder: `New ${label}`, ariaLabel: `New ${label} of ${name}` });
    $("form", plate).onsubmit = (event) => {
      event.preventDefault();
      change({ [field]: { [name]: input.valueAsNumber } });
      input.value = "";
    };
    plates.set(name, plate);
    $("#plates").append(plate);
  }
  $("output", plates.get(name)).textContent = shown(tag.value, digitsOf(tag));
  return plates.get(name);
}

function gauge(plate, value, [low, high], band) {
  const share = (v) => Math.min(100, Math.max(0, (100 * (v - low)) / (high - low)));
  Object.assign($(".pointer", plate), { hidden: value === null }).style.left = `${share(value)}%`;
  if (band) Object.assign($(".band", plate).style, { left: `${share(band[0])}%`, right: `${100 - share(band[1])}%` });
}

function showPlates() {
  for (const [name, tag] of Object.entries(status.controlled)) {
    const plate = plateOf(name, tag, "setpoints", "setpoint", tag.setpoint_limits);
    const around = (by) => [tag.setpoint - by, tag.setpoint + by];
    const reach = tag.tolerance ? 5 * tag.tolerance : (tag.range[1] - tag.range[0]) / 20;
    gauge(plate, tag.value, around(reach), around(tag.tolerance ?? reach / 50));
    plate.classList.toggle("off", tag.value === null || Math.abs(tag.value - tag.setpoint) > (tag.tolerance ?? Infinity));
    const tolerance = tag.tolerance ? ` ± ${tag.tolerance}` : "", source = tag.setpoint_from_plc ? ", from the PLC" : "";
    $(".detail", plate).textContent = `Setpoint ${+shown(tag.setpoint, 7)}${tolerance}${source}`;
    $("form", plate).hidden = tag.setpoint_from_plc;
  }
  for (const [name, tag] of Object.entries(status.manipulated)) {
    const plate = plateOf(name, tag, "moves", "move", tag.range), manual = status.mode === "manual";
    gauge(plate, tag.value, tag.range);
    const advice = `${status.in_control && !manual ? "Next move" : "nnedge would move to"} ${shown(tag.move, digitsOf(tag))}`;
    const told = tag.manual === null ? "" : `Set to ${tag.manual}; `;
    $(".detail", plate).textContent = status.mode === "fault" ? "No move" : told + advice;
    $("form", plate).hidden = !manual;
  }
  const disturbances = Object.entries(status.disturbances);
  if (!disturbances.length) return;
  if (!$("#plates dl")) $("#plates").append($("#conditions").content.cloneNode(true));
  fill("#plates dl", disturbances, ([name, tag]) => [element("dt", name), element("dd", `${shown(tag.value, digitsOf(tag))} ${tag.unit}`)]);
}

function health() {
  const errors = status.prediction_error;
  if (!errors) return "Prediction error: too few samples yet.";
  return Object.entries(errors.now).map(([name, now]) => {
    const before = errors.as_trained[name], miss = `${shown(now, 2)} ${status.controlled[name].unit}`.trim();
    if (now === null || before === null) return `${name}: too few samples yet.`;
    const verdict = now < 0.8 * before ? "Learning is helping" : now > 1.25 * before ? "Learning is not helping" : "Learning has changed little";
    return `On its own, the model misses ${name} by ${miss}. ${verdict}: as trained, it misses by ${shown(before, 2)}.`;
  }).join("\n");
}

function showModel() {
  const { model } = status, day = (time) => new Date(time * 1000).toLocaleDateString();
  $("#description").textContent = `${model ? `Model ${model.id}: ${model.description}` : "No model"}. Law: ${status.law}.`;
  notice("#health", model && health());
  notice("#region", model && `The process is ${status.familiar ? "inside" : "outside"} the region that the model has seen.`);
  $("#learning").checked = status.learning;
  $("#models").hidden = !status.models.length;
  fill("#models select", status.models.toReversed(), ({ id, time }) => [false, true].map((as_trained) =>
    element("option", `Model ${id} ${as_trained ? "as trained" : "as it learnt"}`, {
      title: `Trained on ${day(time)}`,
      value: JSON.stringify({ model: id, as_trained }),
    })));
}

function show(fresh) {
  status = fresh;
  document.title = `${status.title} · ${status.mode}`;
  $("#title").textContent = status.title;
  const waiting = !status.in_control && !["shadow", "fault"].includes(status.mode);
  $("#summary").textContent = waiting ? `Not in control: ${status.mode} waits for the PLC.` : SUMMARIES[status.mode];
  for (const button of $("#modes").children) button.ariaPressed = button.value === status.requested_mode;
  $("#reset").hidden = !status.trip;
  const gravestFirst = status.alarms.toSorted((a, b) => (b.level === "alarm") - (a.level === "alarm"));
  fill("#alarms", gravestFirst, (alarm) => element("li", alarm.message, { className: alarm.level }));
  fill("#events", status.events.toReversed(), ({ time, level, message }) => {
    const item = element("li", message);
    item.dataset.level = level;
    item.prepend(element("time", new Date(time * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "medium" })));
    return item;
  });
  showPlates();
  showModel();
}

function showStaleness() {
  const silent = Math.round((Date.now() - heard) / 1000);
  const why = silent > 3 ? `The controller has not answered for ${silent} s` : status?.stale && "The plant is not answering";
  notice("#stale", why && `${why}. These values are old.`);
  if (silent > 3) $("#summary").textContent = "The state of the loop is not known.";
  document.body.classList.toggle("stale", Boolean(why));
}

async function get(path, patience) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refreshStatus() {
  const fresh = await get("api/status", 3000);
  if (status && fresh.instance !== status.instance) location.reload(); // its tags may have changed
  if (!status) $("#window").value = [60, 600, 3600, 28800].find((seconds) => seconds >= Math.max(300 * fresh.period, 50 * fresh.pace)) ?? 86400;
  heard = Date.now();
  show(fresh);
}

async function refreshTrends() {
  const seconds = +$("#window").value, trend = await get(`api/trend?seconds=${seconds}`, 30000);
  const began = Date.now();
  if (seconds === +$("#window").value) drawTrends(status, trend, seconds);
  // About once a pixel, and so seldom that a browser on the controller's own cores leaves them to control.
  trendDue = Date.now() + Math.max(1000, seconds, Math.min(5000, 50 * (Date.now() - began)));
}

async function keep(refresh) {
  for (;;) {
    await refresh()?.catch(() => {}); // a failure shows as staleness
    await new Promise((resolve) => setTimeout(resolve, 400));
  }
}

let trendDue = 0;
$("#window").onchange = () => refreshTrends();
$("#reset").onclick = () => change({ reset: true });
$("#learning").onchange = (event) => change({ learning: event.target.checked });
$("#models").onsubmit = async (event) => {
  event.preventDefault();
  const [chosen] = $("#models select").selectedOptions;
  const wanted = JSON.parse(chosen.value), loss = wanted.as_trained ? " What it has learnt since is dropped for good." : "";
  if (await ask(`Control with ${chosen.text.toLowerCase()}?${loss}`)) change(wanted);
};
for (const button of $("#modes").children) {
  button.onclick = async () => (await ask(QUESTIONS[button.value])) && change({ mode: button.value });
}
setInterval(showStaleness, 500);
keep(refreshStatus);
keep(() => (status && !document.hidden && Date.now() >= trendDue ? refreshTrends() : null));
