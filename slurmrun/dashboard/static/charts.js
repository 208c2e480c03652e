// A grid of plotly charts, which keep their zoom as the data grows.
import { card, div, h } from "./dom.js";

const COLOURS = ["#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#ef4444", "#84cc16"];
const scheme = matchMedia("(prefers-color-scheme: dark)");
let library;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => ((library = undefined), reject(new Error("plotly did not load")));
    document.head.append(h("script", { src: "/plotly.min.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return library;
}

// plotly reads its labels as HTML.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function layout(lines, { time, range }, title) {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, ticks: "outside", ticklen: 4, tickcolor: "transparent" };
  const count = Object.keys(lines).length;
  return {
    margin: { l: 40, r: 10, t: 6, b: 28 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("--muted"), family: getComputedStyle(document.body).fontFamily, size: 11 },
    colorway: COLOURS,
    showlegend: Boolean(time) && count <= 12,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    hovermode: count > 12 ? "closest" : "x unified",
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--text") }, namelength: -1 },
    uirevision: "kept",
    xaxis: { ...axis, ...(time ? { type: "date", range } : { title: { text: "step", standoff: 4 } }) },
    yaxis: { ...axis, ...(time && (title.endsWith("(%)") ? { range: [0, 104] } : { rangemode: "tozero" })) },
  };
}

export function charts(page) {
  const element = div("charts");
  const plots = new Map();
  let last = [{}, {}];

  // `panels` is {title: {line's name: [[x, y], …]}}, and a y of null is a gap.
  async function show(panels, options = {}) {
    last = [panels, options];
    if (!plots.size && !Object.keys(panels).length) return;
    const Plotly = await plotly();
    if (page.closed || last[0] !== panels) return;
    for (const [title, plot] of plots) {
      if (Object.hasOwn(panels, title)) continue;
      Plotly.purge(plot);
      plot.parentElement.remove();
      plots.delete(title);
    }
    // Add all cards before drawing, because each new one changes the width of the others.
    const added = Object.keys(panels).filter((title) => !plots.has(title));
    for (const title of added) element.append(card(title, plots.set(title, div("plot")).get(title)));
    for (const [title, lines] of Object.entries(panels)) {
      const traces = Object.entries(lines).map(([name, points]) => ({
        name: plain(name),
        x: points.map(([x]) => (options.time ? new Date(1000 * x) : x)),
        y: points.map(([, y]) => y),
        mode: points.length < 30 ? "lines+markers" : "lines",
        line: { width: 1.75 },
        marker: { size: 4 },
      }));
      const plot = plots.get(title);
      const sized = { ...layout(lines, options, title), width: plot.clientWidth, height: plot.clientHeight };
      Plotly.react(plot, traces, sized, { displayModeBar: false });
    }
  }

  const redraw = () => show(...last);
  scheme.addEventListener("change", redraw);
  addEventListener("resize", redraw);
  page.onClose(() => {
    scheme.removeEventListener("change", redraw);
    removeEventListener("resize", redraw);
    for (const plot of plots.values()) window.Plotly.purge(plot);
  });
  return { element, show };
}
