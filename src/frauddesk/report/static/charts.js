"use strict";

const page = JSON.parse(document.getElementById("page-data").textContent);

// A page is laid out for paper only after its scripts have had their say, so charts take a size
// that fits A4 and Letter.
const ON_PAPER = { width: 640, height: 300 };
let printing = false;

/** Draws or redraws a chart of `page.charts`. One that is folded away has no size, and waits. */
function draw(name) {
  const element = document.getElementById(`${name}-chart`);
  if (element.closest("details:not([open])")) return;
  const { data, layout } = structuredClone(page.charts[name]);
  const size = printing ? ON_PAPER : { width: element.clientWidth, height: element.clientHeight };
  Plotly.react(element, data, { ...layout, ...size }, { displayModeBar: false });
}

function drawAll() {
  Object.keys(page.charts).forEach(draw);
}

/** Calls `moved` with the axis value under the pointer while the reader drags on a chart. */
function onDrag(element, axis, moved) {
  const follow = (event) => {
    const box = element.querySelector(".nsewdrag").getBoundingClientRect();
    const across = (event.clientX - box.left) / box.width;
    const up = (box.bottom - event.clientY) / box.height;
    const [low, high] = element.layout[`${axis}axis`].range;
    moved(low + (axis === "x" ? across : up) * (high - low));
  };
  element.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    element.setPointerCapture(event.pointerId);
    // A finger may be starting to scroll the page.
    if (event.pointerType !== "touch") follow(event);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) follow(event);
  });
}

/** The position of the value closest to `target`. */
function nearest(values, target) {
  const gaps = values.map((value) => Math.abs(value - target));
  return gaps.indexOf(Math.min(...gaps));
}

const formats = {
  number(value) {
    const size = Math.abs(value);
    const digits =
      size >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: size >= 10 ? 3 : 2 };
    return value.toLocaleString("en", digits).replace("-", "−");
  },
  percent(share) {
    const digits = share > 0.99 ? 4 : 2;
    return share.toLocaleString("en", { style: "percent", maximumSignificantDigits: digits });
  },
  /** As `wording.money` writes it. */
  money(value) {
    if (!page.currency) return formats.number(value);
    const size = Math.abs(value);
    const digits = size >= 100 ? formats.number(size) : size.toFixed(2).replace(/\.00$/, "");
    const sign = value < 0 && digits !== "0" ? "−" : "";
    const follows = /\p{L}$/u.test(page.currency);
    return sign + (follows ? `${digits} ${page.currency}` : page.currency + digits);
  },
  decimal: (value) => value.toFixed(3).replace("-", "−"),
};

/** Fills each element that has a `data-figure` with that figure. */
function showFigures(section, figures) {
  for (const element of section.querySelectorAll("[data-figure]")) {
    const value = figures[element.dataset.figure];
    const format = formats[element.dataset.format ?? "number"];
    element.textContent = Number.isFinite(value) ? format(value) : "undefined";
  }
}

// Later scripts fill some of the charts, so all are first drawn once those have run.
document.addEventListener("DOMContentLoaded", () => {
  drawAll();
  const resized = new ResizeObserver((changes) => {
    for (const { target } of printing ? [] : changes) {
      if (target.layout?.width !== target.clientWidth) draw(target.id.replace(/-chart$/, ""));
    }
  });
  for (const chart of document.querySelectorAll(".chart")) resized.observe(chart);
});
document.addEventListener("toggle", drawAll, true);

// A link to something that is folded away unfolds it.
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
document.addEventListener("click", (event) => unfold(event.target.closest("a")?.hash ?? ""));
unfold(location.hash);

// Paper has no clicks, so it gets everything.
let folded = [];
window.addEventListener("beforeprint", () => {
  folded.push(...document.querySelectorAll("details:not([open])"));
  for (const fold of folded) fold.open = true;
  printing = true;
  drawAll();
});
window.addEventListener("afterprint", () => {
  for (const fold of folded) fold.open = false;
  [folded, printing] = [[], false];
  drawAll();
});
document.getElementById("print").addEventListener("click", () => window.print());
