// The program: its buttons, and its drawing. That is of the run so far and what is to come, or of the model's word on one.

import { BLUE, explore, INK, plot, SOFT } from "./chart.js";
import { ask } from "./commands.js";
import { $, clock, element, fill, get, notice } from "./dom.js";

const QUESTIONS = {
  pause: () => "Pause the program? The setpoint stays where it is, for as long as the pause lasts.",
  resume: ({ phase }) => `Resume the program?${phase === "halted" ? " It ramps back from the present reading." : ""}`,
  skip: ({ phase }) => (phase === "delayed" ? "Start the program now?" : "Skip the rest of this segment? A ramp ends at the present reading."),
  stop: () => "Stop the program? The actuators go to their safe values, and it cannot be resumed.",
};
const menu = $("#start select");
let status, due = 0, asked = 0, previewing;

const outlook = () => get("api/outlook", { program: menu.value }, 30000);
const active = () => Boolean(status.program?.actions.length);

function draw(name, lines) {
  const tag = status.controlled[name], end = Math.max(...lines.map(([, points]) => points.at(-1)?.[0] ?? 0));
  const [unit, size] = [["days", 86400, 4], ["hours", 3600, 2], ["minutes", 60, 2]].find(([, size, least]) => end >= least * size) ?? ["seconds", 1];
  const shown = lines.filter(([, points]) => points.length), signs = { dash: "╌", dot: "┈" };
  $("#program b").textContent = `${tag.unit ? `${name}, ${tag.unit}` : name}, over ${unit}`;
  $("#program .key").textContent = shown.map(([name, , { dash }]) => `${signs[dash] ?? "—"} ${name}`.replaceAll(" ", "\u00a0")).join("  ");
  const traces = shown.map(([name, points, style]) => (
    { name, x: points.map(([time]) => time / size), y: points.map(([, value]) => value), ...style }
  ));
  plot($("#program .chart"), traces, { span: [0, end / size || 1] });
}

function drawRun({ seconds, controlled, setpoints, ahead }) {
  const now = seconds.at(-1) ?? 0, paired = (values) => values.map((value, i) => [seconds[i], value]);
  draw(status.program.tag, [
    ["program", [...paired(setpoints), ...ahead.map(([time, value]) => [now + time, value])], { colour: SOFT, dash: "dash" }],
    ["measured", paired(controlled), { colour: INK, width: 2.2 }],
  ]);
}

async function fetchAndDraw() {
  const turn = ++asked, began = Date.now(), before = !active() && menu.value && (previewing || !status.program);
  const [{ runs, course }, word] = await Promise.all([get("api/runs", {}, 30000), before ? outlook() : null]);
  if (turn !== asked) return;
  notice("#outlook", word?.message);
  $("#outlook").className = word?.keeps === false ? "noted warning" : "";
  $("#program figure").hidden = !(word || status.program);
  if (word) draw(word.tag, [["schedule", word.schedule, { colour: SOFT, dash: "dash" }], ["by the model", word.expected, { colour: BLUE, dash: "dot", width: 2.2 }]]);
  else if (status.program) drawRun(course ?? { seconds: [], controlled: [], setpoints: [], ahead: status.program.ahead });
  $("#runs").hidden = !runs.length;
  fill($("#runs ol"), runs.map(({ message, ...run }) => run), ({ run, time, name, phase }) => element("li", [
    element("time", clock(time)), ` ${name}, ${phase} `, element("a", `Run ${run} as CSV`, { href: `api/run.csv?run=${run}`, download: `run-${run}.csv` }),
  ]));
  due = Date.now() + Math.max(active() ? Math.min(1000 * status.period, 10000) : 30000, 1000, 20 * (Date.now() - began));
}

export const refreshProgram = () => (!$("#program").hidden && Date.now() >= due ? fetchAndDraw() : null);

async function start(change) {
  const name = menu.value, hours = $("#start input").valueAsNumber || 0, word = await outlook().catch(() => null);
  const when = hours ? `in ${hours} h, at ${clock(status.time + 3600 * hours).slice(0, -3)}` : "now";
  const mode = status.requested_mode === "auto" ? "" : " The loop goes to auto, and nnedge will move the actuators.";
  if (await ask(() => `Start ${name} ${when}?${mode} ${word?.message ?? ""}`)) change({ program: name, delay: 3600 * hours, ...(mode && { mode: "auto" }) });
}

export function showProgram(fresh, change) {
  const stage = ({ program }) => `${program?.run} ${program?.phase} ${program?.segment}`, { program } = fresh;
  if (status && stage(status) !== stage(fresh)) [due, previewing, $("#program .chart").zoom] = [0, false, null];
  status = fresh;
  $("#program").hidden = !(status.programs?.length || active());
  notice("#standing", program && `${program.message}.`);
  notice("#progress", program?.progress);
  fill(menu, status.programs ?? [], (name) => element("option", name, { value: name }));
  $("#start").hidden = active();
  $("#start").onsubmit = (event) => {
    event.preventDefault();
    start(change);
  };
  for (const button of $("#actions").children) {
    button.hidden = !program?.actions.includes(button.value);
    button.onclick = async () => (await ask(() => QUESTIONS[button.value](program))) && change({ program: button.value });
  }
}

explore($("#program figure"));
menu.onfocus = menu.onchange = () => ([due, previewing] = [0, true]);
