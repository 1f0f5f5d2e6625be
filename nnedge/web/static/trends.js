// One chart per tag.

import { BLUE, INK, plot, SOFT } from "./chart.js";
import { $, amount, clock, copyOf, element, get, gravestFirst } from "./dom.js";
import { timeline } from "./timeline.js";

const COLOURS = { info: BLUE, warning: "#d99a00", alarm: "#b3161c" };
const TICK_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800, 1209600];
const figures = new Map();
let status, trend, due = 0, asked = 0;

function timeTicks([from, to]) {
  const room = Math.max(3, $("#charts").clientWidth / 110), zone = new Date(from * 1000).getTimezoneOffset() * 60;
  const step = TICK_STEPS.find((each) => (to - from) / each <= room) ?? TICK_STEPS.at(-1), times = [];
  for (let time = Math.ceil((from - zone) / step) * step + zone; time <= to; time += step) times.push(time);
  return times.map((time, i) => {
    const [day, hour] = clock(time).split(" "), newDay = !i || !clock(times[i - 1]).startsWith(day);
    return [time, step < 60 ? hour : hour.slice(0, 5), newDay ? day : ""];
  });
}

// `lines` are named in the hover box; `more` are only drawn.
function draw(name, tag, key, lines, more = []) {
  if (!figures.has(name)) {
    figures.set(name, copyOf("#figure"));
    $("b", figures.get(name)).textContent = tag.unit ? `${name}, ${tag.unit}` : name;
    $("#charts").append(figures.get(name));
  }
  const figure = Object.assign(figures.get(name), { tag, lines });
  $(".key", figure).textContent = key;
  figure.classList.toggle("low", name in status.disturbances);
  const marks = Object.entries(COLOURS).map(([level, colour]) => (
    { x: trend.events.filter((event) => event.level === level).map(({ time }) => time), sign: "▾", colour }
  ));
  plot($(".chart", figure), [...more, ...lines, ...marks], { span: timeline.drawn, ticks: timeTicks(timeline.drawn) });
}

function drawAll(seconds) {
  const last = trend.time.at(-1) ?? trend.now, spacing = status.kind === "dynamic" && status.period;
  const forecastOf = (tag) => (timeline.held || status.stale ? [] : tag.forecast);
  const longest = Math.max(...Object.values(status.controlled).map((tag) => forecastOf(tag).length));
  const end = Math.max(trend.now, last + Math.min(longest * spacing, seconds / 3)) + seconds / 50;
  const line = (name, y, style) => ({ name, x: trend.time, y, ...style });
  timeline.drawn = timeline.held ?? [trend.now - seconds, end];

  for (const [name, tag] of Object.entries(status.controlled)) {
    const setpoints = trend.setpoints[name], forecast = forecastOf(tag);
    const edge = (by) => setpoints.map((value) => (value === null ? value : value + by));
    const band = tag.tolerance ? [line("band", edge(tag.tolerance), { base: edge(-tag.tolerance), colour: "#f9fafa" })] : [];
    const predicted = line("predicted", forecast, {
      x: forecast.map((_, i) => last + (i + 1) * (spacing || seconds / 100)), colour: BLUE, ...(spacing ? { dash: "dot", width: 2 } : { dots: true, width: 6 }),
    });
    const results = (tag.sampled?.results ?? []).map(({ time, value, believed }) => ({ x: [time], y: [value], sign: believed ? "●" : "○", colour: INK }));
    const shown = tag.sampled?.band ? "estimated" : "measured";
    draw(name, tag, `— ${shown}  ${tag.sampled ? "● result  " : ""}╌ ${tag.setpoint === null ? "limit" : "setpoint"}  ${forecast.length ? "┈ predicted  " : ""}▾ event`, [
      line("setpoint", setpoints, { colour: SOFT, dash: "dash", hold: "next" }),
      ...(tag.setpoint === null ? tag.limits.filter((end) => end !== null) : []).map((end) => line("limit", trend.time.map(() => end), { colour: SOFT, dash: "dash" })),
      line(shown, trend.controlled[name], { colour: INK }),
    ], [...band, predicted, ...results]);
  }
  const advising = !status.in_control || status.mode === "manual";
  for (const [name, tag] of Object.entries(status.manipulated)) {
    draw(name, tag, advising ? "— in the plant  ┈ what nnedge would do" : "— in the plant", [
      line("in the plant", trend.manipulated[name], { colour: INK, hold: "last" }),
      ...(advising ? [line("nnedge", trend.moves[name], { colour: BLUE, dash: "dot", hold: "next" })] : []),
    ]);
  }
  for (const [name, tag] of Object.entries(status.disturbances)) {
    draw(name, tag, "", [line("measured", trend.disturbances[name], { colour: INK })]);
  }
}

async function fetchAndDraw() {
  const { held } = timeline, seconds = held ? held[1] - held[0] : +$("#window").value, turn = ++asked;
  const fresh = await get("api/trend", { seconds, end: held?.[1] }, 30000), began = Date.now();
  if (turn !== asked) return;
  trend = fresh;
  drawAll(seconds);
  // About once a pixel, and so seldom that a browser on the controller's own cores leaves them to control.
  const pause = Math.max(1000, seconds, Math.min(5000, 50 * (Date.now() - began)));
  due = held && held[1] < trend.now ? Infinity : Date.now() + pause;
}

export function refreshTrends(fresh) {
  const stateOf = ({ mode, in_control, alarms }) => `${mode} ${in_control} ${alarms.length}`;
  if (status && stateOf(status) !== stateOf(fresh)) due = 0;
  status = fresh;
  timeline.now = status.time;
  return Date.now() >= due ? fetchAndDraw() : null;
}

timeline.onchange = () => {
  due = 0;
  $("#hover").hidden = true;
  if (status) fetchAndDraw().catch(() => {});
};

timeline.onpoint = ({ clientX, clientY }, time) => {
  const box = $("#hover"), figure = document.elementFromPoint(clientX, clientY)?.closest("figure");
  box.hidden = !figure;
  if (!figure) return;
  const near = (other) => Math.abs(other - time) < (timeline.drawn[1] - timeline.drawn[0]) / 80;
  const i = trend.time.reduce((best, other, j) => (Math.abs(other - time) < Math.abs(trend.time[best] - time) ? j : best), 0);
  const values = near(trend.time[i]) ? figure.lines.map(({ name, y }) => element("p", `${name} ${amount(figure.tag, y[i])}`)) : [];
  const events = gravestFirst(trend.events.filter((event) => near(event.time))).slice(0, 4);
  box.replaceChildren(
    element("time", clock(values.length ? trend.time[i] : time)),
    ...values,
    ...events.map(({ message, level }) => element("p", message, { className: `noted ${level}` })),
  );
  const { left, top, width } = $("#charts").getBoundingClientRect(), x = clientX - left;
  const beside = x > width / 2 ? x - box.offsetWidth - 12 : x + 12;
  Object.assign(box.style, { left: `${Math.max(0, Math.min(beside, width - box.offsetWidth))}px`, top: `${clientY - top + 16}px` });
};
addEventListener("resize", () => (due = 0)); // the room for ticks has changed
$("#charts").onpointerleave = (event) => event.pointerType === "mouse" && ($("#hover").hidden = true);
$("#charts").onblur = () => ($("#hover").hidden = true);
