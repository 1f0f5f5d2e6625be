// Charts, for the page and the training report. All is placed in percent, so a chart fits whatever room it gets.
// A trace is a line through `x` and `y`, which a null breaks. With `hold`, each value lasts to the "next" point or
// from the "last". It may instead be `dots`, a `sign` at each point, or bars from `base`. With no `y`, it marks places.

export const INK = "#202326", SOFT = "#6d747b", BLUE = "#3d6286";
const DASHES = { dash: "7 6", dot: "2 3" };
const LEAST_DRAG = 12; // pixels

function shape(name, attributes, ...content) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...content);
  return made;
}

function extent(values, spare) {
  const known = values.filter(Number.isFinite).sort((a, b) => a - b), low = known[0] ?? 0, high = known.at(-1) ?? 0;
  const margin = high > low ? spare * (high - low) : Math.abs(low) / 100 || 1;
  return [low - margin, high + margin];
}

function roundTicks([from, to], room) {
  const least = (to - from) / Math.max(5, room), power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= least), first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => +((first + i) * step).toPrecision(12)).map((at) => [at, `${at}`]);
}

function drawn({ x, y, base, hold, dots, sign, dash, colour, width = 1.4 }, across, up) {
  const [xs, ys] = [x.map(across), y?.map(up)];
  if (sign) return shape("g", { fill: colour, "font-size": 16 }, ...xs.map((at, i) => shape("text", { x: `${at}%`, y: ys ? `${ys[i]}%` : 9 }, sign)));
  const pieces = xs.map((at, i) => {
    if (!y) return `M${at} 0V100`;
    if (y[i] === null) return "";
    if (base) return `M${at} ${up(base[i])}V${ys[i]}H${xs[i + 1] ?? at}V${up(base[i])}z`;
    if (dots || (y[i - 1] ?? null) === null) return `M${at} ${ys[i]}h0`;
    return { next: `H${at}V${ys[i]}`, last: `V${ys[i]}H${at}` }[hold] ?? `L${at} ${ys[i]}`;
  });
  const pen = { fill: "none", stroke: colour, "stroke-width": width, "stroke-dasharray": DASHES[dash] ?? "", "stroke-linejoin": "round", "stroke-linecap": dash ? "butt" : "round" };
  const path = shape("path", { class: "trace", d: pieces.join(""), "vector-effect": "non-scaling-stroke", ...(base ? { fill: colour } : pen) });
  return shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, path);
}

// The chart's padding holds the labels. `span` and `scale` are the ends of its axes; a tick is a place and its lines of text.
export function plot(chart, data, { span, scale, ticks } = {}) {
  span ??= extent(data.flatMap(({ x }) => x), data.some(({ dots }) => dots) ? 0.02 : 0);
  const inView = ({ x, y = [], base = [] }) => [y, base].flatMap((values) => values.filter((_, i) => !(x[i + 1] < span[0] || x[i - 1] > span[1])));
  scale ??= extent(data.flatMap(inView), 0.06);
  const percent = (from, to) => (value) => +((100 * (value - from)) / (to - from)).toFixed(3);
  const across = percent(...span), up = percent(scale[1], scale[0]), grid = { stroke: "#8883" };
  const columns = (ticks ?? roundTicks(span, chart.clientWidth / 80)).map(([at, ...lines]) => shape(
    "svg", { class: "tick", x: `${across(at)}%`, overflow: "visible" },
    shape("line", { ...grid, y2: "100%" }), ...lines.map((text, i) => shape("text", { y: "100%", dy: 11 + 14 * i }, text)),
  ));
  const rows = roundTicks(scale, chart.clientHeight / 36).map(([at, text]) => shape(
    "svg", { y: `${up(at)}%`, overflow: "visible" },
    shape("line", { ...grid, x2: "100%" }), shape("text", { x: -4, "text-anchor": "end", "font-size": Math.min(12, 84 / text.length) }, text),
  ));
  const look = { width: "100%", height: "100%", overflow: "visible", fill: "#565c62", "font-size": 12, "text-anchor": "middle", "dominant-baseline": "central" };
  chart.replaceChildren(shape("svg", look, ...columns, ...rows, shape("svg", {}, ...data.map((trace) => drawn(trace, across, up)))));
  Object.assign(chart, { data, span, scale });
}

// Tells where on the axis of its charts a mouse or a finger points in `area`, and what stretch it drags across.
export function follow(area, onpoint, ondrag) {
  const selection = area.appendChild(Object.assign(document.createElement("div"), { className: "selection", hidden: true }));
  let from;
  function placeOf(x) {
    const chart = area.querySelector(".chart:has(svg)"), { left, width } = chart?.firstChild.getBoundingClientRect() ?? {};
    return chart && chart.span[0] + (chart.span[1] - chart.span[0]) * Math.min(1, Math.max(0, (x - left) / width));
  }
  area.onpointermove = (event) => {
    onpoint(event, placeOf(event.x));
    const left = Math.min(event.x, from) - area.getBoundingClientRect().left;
    Object.assign(selection.style, { left: `${left}px`, width: `${Math.abs(event.x - from)}px` });
  };
  area.onpointerdown = (event) => {
    if (event.button) return;
    [from, selection.hidden] = [event.x, false];
    area.setPointerCapture(event.pointerId);
    area.onpointermove(event);
  };
  area.onpointerup = area.onpointercancel = ({ type, x }) => {
    const [low, high] = [Math.min(x, from), Math.max(x, from)].map(placeOf);
    if (type === "pointerup" && !selection.hidden && Math.abs(x - from) >= LEAST_DRAG && low < high) ondrag(low, high);
    selection.hidden = true;
  };
}
