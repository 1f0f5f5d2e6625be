// The stretch of time that all charts show, and the mouse, finger and keys that change it.

import { follow } from "./chart.js";
import { $, clock, notice } from "./dom.js";

const SHORTEST = 2, LONGEST = 35 * 86400; // seconds
const charts = $("#charts");
let reached = 0; // the present, when the view was last chosen

// `held` is [from, to] while the operator looks at the past, and `drawn` is what the charts show.
export const timeline = { held: null, drawn: [0, 1], now: 0, onchange() {}, onpoint() {} };

function hold(middle, seconds) {
  seconds = Math.round(Math.min(LONGEST, Math.max(SHORTEST, seconds)));
  const to = Math.ceil(Math.min(middle + seconds / 2, timeline.now));
  show([to - seconds, to]);
}

function show(held) {
  [timeline.held, reached] = [held, timeline.now];
  notice("#held", held && `${clock(held[0])} to ${clock(held[1])}`);
  $("#live").hidden = !held;
  timeline.onchange();
}

// A zoom is about the middle, unless the newest steps are in view. Then they stay there.
function move(shift, zoom) {
  const [from, to] = timeline.held ?? [timeline.now - $("#window").value, timeline.now];
  const seconds = zoom * (to - from);
  hold(!shift && to >= reached ? to - seconds / 2 : (from + to) / 2 + shift * (to - from), seconds);
}

export function lookAt(time) {
  hold(time, Math.min(+$("#window").value, 3600));
  $("#trends").scrollIntoView();
}

follow(charts, (event, time) => timeline.onpoint(event, time), ([from, to]) => hold((from + to) / 2, to - from));
charts.ondblclick = $("#window").onchange = () => show(null);

const KEYS = {
  ArrowLeft: () => move(-0.5, 1),
  ArrowRight: () => move(0.5, 1),
  "+": () => move(0, 0.5),
  "-": () => move(0, 2),
  Escape: () => show(null),
};
for (const button of document.querySelectorAll("[data-key]")) button.onclick = KEYS[button.dataset.key];
charts.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
};
