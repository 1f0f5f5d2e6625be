// One loop's page: its mode and alarms, and the rounds that keep every part fresh.

import { ask, send } from "./commands.js";
import { $, amount, digits, element, fill, get, gravestFirst, keep, notice, sentence } from "./dom.js";
import { refreshEvents } from "./events.js";
import { showModel } from "./model.js";
import { showPlates } from "./plates.js";
import { refreshProgram, showProgram } from "./program.js";
import { refreshTrends } from "./trends.js";

const SILENCE = 3; // seconds without an answer, after which nothing shown is believed
const OUTCOMES = {
  auto: () => `nnedge will move the actuators. ${status.program?.governs ? `${status.program.message}.` : firstMoves()}`,
  manual: () => "The actuators stay where they are until you set a move.",
  shadow: () => "nnedge leaves the actuators at their safe values, and the PLC takes over.",
};
let status, heard = Date.now(), refused, listed;

const silence = () => (Date.now() - heard) / 1000;

function firstMoves() {
  const moves = Object.entries(status.manipulated).filter(([, tag]) => tag.first_move !== null);
  if (!moves.length) return "It has not chosen its first move yet.";
  return `First move: ${moves.map(([name, tag]) => `${name} from ${digits(tag)} toward ${amount(tag, tag.first_move)}`).join(", ")}.`;
}

async function change(wanted) {
  const fresh = await send(wanted, () => status.time + silence());
  if (fresh) show(fresh);
  return fresh;
}

function show(fresh) {
  [status, heard, refused] = [fresh, Date.now(), null];
  document.title = `${status.title} · ${status.mode}`;
  $("#title").textContent = status.title;
  for (const button of $("#modes").children) button.ariaPressed = button.value === status.requested_mode;
  $("#reset").hidden = !status.trip;
  fill($("#alarms"), gravestFirst(status.alarms), (alarm) => element("li", alarm.message, { className: alarm.level }));
  showPlates(status, change);
  showProgram(status, change);
  showModel(status, change);
  showStaleness();
}

function showStaleness() {
  const unheard = refused ?? (silence() > SILENCE && `the controller has not answered for ${Math.round(silence())} s`);
  const why = unheard || status?.stale_reason;
  notice("#stale", why && `${sentence(why)}${status ? " These values are old." : ""}`);
  notice("#summary", unheard ? "The state of the loop is not known." : status?.headline ?? "Connecting…");
  document.body.classList.toggle("stale", Boolean(why));
}

async function refreshStatus() {
  const fresh = await get("api/status", {}, 1000 * SILENCE).catch((error) => {
    refused = error.name === "Refusal" ? error.message : null;
    throw error;
  });
  if (status && fresh.instance !== status.instance) return location.reload(); // its tags may have changed
  if (!status) queueMicrotask(begin);
  show(fresh);
}

// The other parts need the first status.
function begin() {
  const wanted = Math.max(300 * status.period, 50 * status.pace, 20 * (status.keep_alive ?? 0));
  $("#window").value = [60, 600, 3600, 28800].find((seconds) => seconds >= wanted) ?? 86400;
  keep(listNewEvents);
  keep(() => (document.hidden ? null : refreshProgram()));
  keep(() => (document.hidden ? null : refreshTrends(status)));
}

async function listNewEvents() {
  const newest = status.events.at(-1)?.time ?? 0;
  if (newest !== listed) await refreshEvents();
  listed = newest;
}

$("#reset").onclick = async () => {
  const outcome = () => (status.requested_mode === "shadow" ? "The loop stays in shadow." : OUTCOMES[status.requested_mode]());
  if (await ask(() => `Reset the trip? ${outcome()}`)) change({ reset: true });
};
for (const button of $("#modes").children) {
  const mode = button.value;
  button.onclick = async () => status && (await ask(() => `Go to ${mode}? ${OUTCOMES[mode]()}`)) && change({ mode });
}
$("#site").hidden = !/\/loops\/[^/]+\/$/.test(location.pathname);
new ResizeObserver(() => document.documentElement.style.setProperty("--top", `${$("#top").offsetHeight}px`)).observe($("#top"));
setInterval(showStaleness, 500);
keep(refreshStatus);
