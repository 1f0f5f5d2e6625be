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

// A line that crosses an edge counts up to its first point beyond.
function valuesWithin({ x, y = [], base = [], dots, sign }, [from, to]) {
  const reach = dots || sign ? 0 : 1, within = (i) => (x[i + reach] ?? x[i]) >= from && (x[i - reach] ?? x[i]) <= to;
  return [y, base].flatMap((values) => values.filter((value, i) => value !== null && within(i)));
}

// The chart's padding holds the labels. `span` and `scale` are the ends of its axes; a tick is a place and its lines of text.
export function plot(chart, data, axes = {}) {
  chart.redraw = () => plot(chart, data, axes);
  const shown = data.filter(({ name }) => !chart.leftOut?.has(name));
  let { span, scale, ticks } = { ...axes, ...chart.zoom };
  span ??= extent(data.flatMap(({ x }) => x), data.some(({ dots }) => dots) ? 0.02 : 0);
  const inView = shown.flatMap((trace) => valuesWithin(trace, span));
  scale ??= extent(inView, 0.06);
  const percent = (from, to) => (value) => +((100 * (value - from)) / (to - from)).toFixed(3);
  const across = percent(...span), up = percent(scale[1], scale[0]), grid = { stroke: "#8883" };
  const columns = (ticks ?? roundTicks(span, chart.clientWidth / 80)).map(([at, ...lines]) => shape(
    "svg", { class: "tick", x: `${across(at)}%`, overflow: "visible" },
    shape("line", { ...grid, y2: "100%" }), ...lines.map((text, i) => shape("text", { y: "100%", dy: 11 + 14 * i }, text)),
  ));
  const rows = !inView.length ? [shape("text", { x: "50%", y: "50%" }, "No data")] : roundTicks(scale, chart.clientHeight / 36).map(([at, text]) => shape(
    "svg", { y: `${up(at)}%`, overflow: "visible" },
    shape("line", { ...grid, x2: "100%" }), shape("text", { x: -4, "text-anchor": "end", "font-size": Math.min(12, 84 / text.length) }, text),
  ));
  const look = { width: "100%", height: "100%", overflow: "visible", fill: "#565c62", "font-size": 12, "text-anchor": "middle", "dominant-baseline": "central" };
  chart.replaceChildren(shape("svg", look, ...columns, ...rows, shape("svg", {}, ...shown.map((trace) => drawn(trace, across, up)))));
  Object.assign(chart, { data, shown, span, scale, across, up });
}

// Tells where on the axes of its charts a mouse or a finger points in `area`, and what stretch it drags across.
// With `boxes`, a drag that also goes up or down gives a stretch of the upright axis too.
export function follow(area, onpoint, ondrag, boxes = false) {
  const selection = area.appendChild(Object.assign(document.createElement("div"), { className: "selection", hidden: true }));
  const isBox = ({ y }) => boxes && Math.abs(y - from.y) >= 2 * LEAST_DRAG;
  let from = {};
  function placeOf({ x, y }) {
    const chart = area.querySelector(".chart:has(svg)"), { left, bottom, width, height } = chart?.firstChild.getBoundingClientRect() ?? {};
    const along = ([low, high], share) => low + (high - low) * Math.min(1, Math.max(0, share));
    return chart ? [along(chart.span, (x - left) / width), along(chart.scale, (bottom - y) / height)] : [];
  }
  area.onpointermove = (event) => {
    onpoint(event, ...placeOf(event));
    const { left, top } = area.getBoundingClientRect(), between = (a, b, edge) => [`${Math.min(a, b) - edge}px`, `${Math.abs(a - b)}px`], { style } = selection;
    [style.left, style.width] = between(event.x, from.x, left);
    [style.top, style.height] = isBox(event) ? between(event.y, from.y, top) : ["", ""];
  };
  area.onpointerdown = (event) => {
    if (event.button || event.target.closest("button")) return;
    [from, selection.hidden] = [event, false];
    area.setPointerCapture(event.pointerId);
    area.onpointermove(event);
  };
  area.onpointerup = area.onpointercancel = (event) => {
    const dragged = event.type === "pointerup" && !selection.hidden && Math.abs(event.x - from.x) >= LEAST_DRAG;
    selection.hidden = true;
    if (!dragged) return;
    const [span, scale] = [0, 1].map((axis) => [from, event].map((end) => placeOf(end)[axis]).sort((a, b) => a - b));
    if (span[0] < span[1]) ondrag(span, isBox(event) && scale[0] < scale[1] ? scale : null);
  };
}

// A figure with one chart: its output names the nearest point, a drag zooms, and a button hides the traces of its name.
export function explore(figure) {
  const chart = figure.querySelector(".chart"), reading = figure.querySelector("output"), ring = shape("circle", { r: 4, fill: "none", stroke: INK });
  function point(event, ...place) {
    const [x, y] = [chart.across?.(place[0]), chart.up?.(place[1])], away = ([at, value]) => Math.hypot(chart.across(at) - x, (chart.up(value) - y) / 4);
    const points = (chart.shown ?? []).flatMap(({ x, y = [], name }) => y.map((value, i) => [x[i], value, name])).filter(([, value]) => value !== null);
    if (!points.length) return;
    const [at, value, name] = points.reduce((best, other) => (away(other) < away(best) ? other : best));
    reading.value = `${name} ${+value.toPrecision(7)} at ${+at.toPrecision(6)}`;
    ring.setAttribute("cx", `${chart.across(at)}%`);
    ring.setAttribute("cy", `${chart.up(value)}%`);
    chart.firstChild.lastChild.append(ring);
  }
  const zoom = (axes) => Object.assign(chart, { zoom: axes }).redraw();
  follow(figure, point, (span, scale) => zoom({ span, scale }), true);
  figure.ondblclick = () => zoom(null);
  figure.onpointerleave = ({ pointerType }) => pointerType === "mouse" && (reading.value = "", ring.remove());
  chart.leftOut = new Set();
  for (const button of figure.querySelectorAll("button")) button.onclick = () => {
    button.setAttribute("aria-pressed", chart.leftOut.delete(button.value) || !chart.leftOut.add(button.value));
    chart.redraw();
  };
}
