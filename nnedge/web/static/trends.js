// One chart per controlled tag, and one per actuator.

import { $, element } from "./dom.js";

const INK = "#202326", SOFT = "#6d747b", BLUE = "#3d6286";
const charts = new Map();

// Plotly shows a number as a UTC date, and the operator wants local time.
const local = (seconds) => seconds * 1000 - new Date(seconds * 1000).getTimezoneOffset() * 60000;

function chartOf(name, unit, key) {
  if (!charts.has(name)) {
    const heading = element("h2", unit ? `${name}, ${unit} ` : `${name} `);
    heading.append(element("span", "", { className: "key" }));
    charts.set(name, element("div", "", { className: "chart" }));
    $("#charts").append(heading, charts.get(name));
  }
  $(".key", charts.get(name).previousSibling).textContent = key;
  return charts.get(name);
}

export function drawTrends(status, trend, seconds) {
  const x = trend.time.map(local), last = trend.time.at(-1) ?? trend.now;
  const spacing = status.kind === "dynamic" && status.period;
  const ahead = (path) => path.map((_, i) => local(last + (i + 1) * (spacing || seconds / 100)));
  const longest = Math.max(...Object.values(status.controlled).map((tag) => tag.forecast.length));
  const end = Math.max(trend.now, last + Math.min(longest * spacing, seconds / 3)) + seconds / 50;
  const line = (name, y, style, more) => ({ name, x, y, mode: "lines", line: { width: 1.4, ...style }, ...more });
  const layout = () => ({
    margin: { l: 50, r: 8, t: 6, b: 36 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "#e2e4e6",
    font: { family: "system-ui, sans-serif", color: "#565c62", size: 12 },
    showlegend: false,
    hovermode: "x unified",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: seconds,
    xaxis: { type: "date", range: [local(trend.now - seconds), local(end)], gridcolor: "#d2d5d8" },
    yaxis: { gridcolor: "#d2d5d8", zeroline: false },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  });
  const draw = (chart, traces) => Plotly.react(chart, traces, layout(), { displayModeBar: false, responsive: true });
  const switches = {
    name: "weight switch", x: trend.switches.map(local), y: trend.switches.map(() => 0.96), yaxis: "y2",
    mode: "markers", marker: { symbol: "triangle-down", color: BLUE, size: 9 }, hoverinfo: "name",
  };

  for (const [name, tag] of Object.entries(status.controlled)) {
    const setpoints = trend.setpoints[name];
    const edge = (by, more) =>
      line("", setpoints.map((v) => v === null ? v : v + by), { width: 0, shape: "hv" }, { hoverinfo: "skip", ...more });
    const band = tag.tolerance ? [edge(-tag.tolerance), edge(tag.tolerance, { fill: "tonexty", fillcolor: "#f9fafa" })] : [];
    draw(chartOf(name, tag.unit, "— measured  ╌ setpoint  ┈ predicted  ▾ weight switch"), [
      ...band,
      line("setpoint", setpoints, { color: SOFT, dash: "dash", shape: "hv" }),
      line("measured", trend.controlled[name], { color: INK }),
      line("predicted", tag.forecast, { color: BLUE, dash: "dot", width: 2 }, {
        x: ahead(tag.forecast), mode: spacing ? "lines" : "markers", marker: { color: BLUE },
      }),
      switches,
    ]);
  }
  const advising = !status.in_control || status.mode === "manual";
  for (const [name, tag] of Object.entries(status.manipulated)) {
    draw(chartOf(name, tag.unit, advising ? "— in the plant  ┈ what nnedge would do" : "— in the plant"), [
      line("in the plant", trend.manipulated[name], { color: INK, shape: "vh" }),
      ...(advising ? [line("nnedge", trend.moves[name], { color: BLUE, dash: "dot", shape: "hv" })] : []),
    ]);
  }
}
