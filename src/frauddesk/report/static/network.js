// Draws the views that scenes.py lays out. Users' text goes in only as text nodes.
"use strict";
const byId = (id) => document.getElementById(id);
const views = JSON.parse(byId("views").textContent);
const picture = byId("picture");
const RADIUS = 10;
const SMALLEST = 1.1; // units to a pixel, at which a label is still 11 pixels high
let view, picked, box, dragged;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const shortened = (text) => (text.length > 26 ? `${text.slice(0, 14)}…${text.slice(-8)}` : text);

function drawArrow(arrow, from, to, earlier) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const length = Math.hypot(dx, dy) || 1;
  // Arrows bend where they would hide each other, or a node on their way.
  const isOpposed = view.arrows.some((other) => other.from === arrow.to && other.to === arrow.from);
  const isBlocked = view.nodes.some((node) => {
    const along = ((node.x - from.x) * dx + (node.y - from.y) * dy) / length ** 2;
    const aside = Math.abs((node.x - from.x) * dy - (node.y - from.y) * dx) / length;
    return along > 0.05 && along < 0.95 && aside < 1.5 * RADIUS;
  });
  const bend = arrow.plain ? 0 : 40 * earlier + (isBlocked ? 70 : isOpposed ? 30 : 0);
  const via = { x: from.x + dx / 2 + (bend * dy) / length, y: from.y + dy / 2 - (bend * dx) / length };
  const short = arrow.plain ? 0 : (RADIUS + 11) / (Math.hypot(via.x - to.x, via.y - to.y) || 1);
  const end = { x: to.x + (via.x - to.x) * short, y: to.y + (via.y - to.y) * short };
  const group = add(byId("drawing"), "g", { class: "arrow" });
  add(group, "path", {
    d: `M${from.x} ${from.y}Q${via.x} ${via.y} ${end.x} ${end.y}`,
    "stroke-width": 1.2 + 4 * (arrow.weight ?? 0),
    "marker-end": arrow.plain ? "none" : "url(#head)",
  });
  if (arrow.plain) return group;
  arrow.text = add(group, "text", {}, arrow.label);
  arrow.at = (t) => ["x", "y"].map((axis) => (1 - t) ** 2 * from[axis] + 2 * t * (1 - t) * via[axis] + t ** 2 * to[axis]);
  add(group, "title", {}, `${from.label} → ${to.label}: ${arrow.title}`);
  return group;
}

// The larger arrows choose first. An amount that finds no free place shows once its account is picked.
function placeAmounts(arrows) {
  const meets = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const taken = view.nodes.flatMap((node) =>
    [...node.drawn.querySelectorAll("circle, text")].map((part) => {
      const { x, y, width, height } = part.getBBox();
      return { x: x + node.x, y: y + node.y, width, height };
    }),
  );
  for (const arrow of view.arrows.filter((one) => one.text)) {
    const { width, height } = arrow.text.getBBox();
    const boxes = [0.5, 0.62, 0.38, 0.74, 0.26].map(arrow.at).map(([x, y]) => ({ x: x - width / 2, y: y - height / 2, width, height }));
    const free = arrows.includes(arrow) && boxes.find((one) => !taken.some((other) => meets(one, other)));
    if (free) taken.push(free);
    const { x, y } = free || boxes[0];
    arrow.text.setAttribute("x", x + width / 2);
    arrow.text.setAttribute("y", y + height / 2 + 4);
    arrow.text.style.visibility = free ? "" : "hidden";
  }
}

function drawNode(node, place) {
  const group = add(byId("drawing"), "g", {
    class: `node ${node.kind ?? ""}`,
    transform: `translate(${node.x} ${node.y})`,
    tabindex: 0,
    role: "button",
  });
  const accounts = node.accounts.slice(0, 20).join(", ") + (node.accounts.length > 20 ? ", …" : "");
  add(group, "title", {}, accounts === node.label ? accounts : `${node.label}: ${accounts}`);
  add(group, "circle", { r: RADIUS });
  add(group, "text", { y: RADIUS + 14 }, shortened(node.label));
  if (node.note) add(group, "text", { y: RADIUS + 29, class: "part" }, node.note);
  onChoice(group, () => pick(picked === place ? null : place));
  return group;
}

function onChoice(element, act) {
  element.addEventListener("click", act);
  element.addEventListener("keydown", (event) => event.key === "Enter" && act());
}

function pick(place) {
  picked = place;
  const all = place === null;
  const accounts = new Set(all ? [] : view.nodes[place].accounts);
  const own = view.arrows.filter((arrow) => all || arrow.from === place || arrow.to === place);
  const near = new Set([place, ...own.flatMap((arrow) => [arrow.from, arrow.to])]);
  for (const arrow of view.arrows) arrow.drawn.classList.toggle("faded", !own.includes(arrow));
  view.nodes.forEach((node, at) => {
    node.drawn.classList.toggle("faded", !all && !near.has(at));
    node.drawn.classList.toggle("picked", at === place);
  });
  placeAmounts(own);
  const table = byId("transfers");
  const style = (column) => ({ class: ["amount", "traced"].includes(view.columns[column]) ? "sum" : "" });
  const parties = ["sender", "receiver", "shared", "bridged_to"].map((name) => view.columns.indexOf(name));
  table.tHead.replaceChildren();
  table.tBodies[0].replaceChildren();
  const head = add(table.tHead, "tr");
  view.columns.forEach((name, column) => add(head, "th", style(column), name.replace("_", " ")));
  for (const cells of view.rows.filter((row) => all || parties.some((column) => accounts.has(row[column])))) {
    const row = add(table.tBodies[0], "tr");
    cells.forEach((text, column) => add(row, "td", { ...style(column), title: text }, shortened(text)));
  }
}

function look(x, y, width, height) {
  box = { x, y, width, height };
  picture.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
}

// The picture grows as tall as it must. One that is too wide starts at its left, unless `whole`.
function fit(whole) {
  const drawn = byId("drawing").getBBox();
  const needed = Math.max((drawn.width + 40) / picture.clientWidth, 0.85);
  const scale = whole ? needed : Math.min(needed, SMALLEST);
  picture.style.height = `${Math.max((drawn.height + 50) / scale, 240)}px`;
  const [width, height] = [picture.clientWidth * scale, picture.clientHeight * scale];
  byId("wider").hidden = scale >= needed;
  look(drawn.x + Math.min((drawn.width - width) / 2, -20), drawn.y + (drawn.height - height) / 2, width, height);
}

function show(number) {
  view = views[number];
  byId("title").textContent = view.title;
  byId("left-out").textContent = view.left_out.join(" ");
  byId("drawing").replaceChildren();
  view.arrows.forEach((arrow, place) => {
    const twins = view.arrows.slice(0, place).filter((one) => one.from === arrow.from && one.to === arrow.to);
    arrow.drawn = drawArrow(arrow, view.nodes[arrow.from], view.nodes[arrow.to], twins.length);
  });
  view.nodes.forEach((node, place) => (node.drawn = drawNode(node, place)));
  byId("rings")?.querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("rings")?.tBodies[0].rows[number].setAttribute("aria-current", "true");
  pick(null);
  fit();
  markFound();
}

const wanted = () => byId("find").value.trim().toLowerCase();
const matches = (text) => text.toLowerCase().includes(wanted());
const isFound = (node) => node.accounts.some(matches) || (node.kind === "named" && matches(node.label));

function markFound() {
  const found = wanted() ? view.nodes.filter(isFound) : [];
  for (const node of view.nodes) node.drawn.classList.toggle("found", found.includes(node));
  const where = found.map((node) => (node.kind === "group" ? `among ${node.label}` : shortened(node.label)));
  const more = where.length > 3 ? ` and ${where.length - 3} more` : "";
  const missing = listed.some((row) => !row.hidden) ? "Listed, but not in this picture." : "Not on this page.";
  byId("found").textContent = !wanted() ? "" : found.length ? `In the picture: ${where.slice(0, 3).join(", ")}${more}.` : missing;
  const [node] = found;
  if (node && (node.x < box.x || node.x > box.x + box.width)) look(node.x - box.width / 2, box.y, box.width, box.height);
}

picture.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
  const zoom = event.deltaY > 0 ? 1.15 : 1 / 1.15;
  look(at.x - (at.x - box.x) * zoom, at.y - (at.y - box.y) * zoom, box.width * zoom, box.height * zoom);
});
picture.addEventListener("pointerdown", (event) => (dragged = event));
window.addEventListener("pointerup", () => (dragged = null));
window.addEventListener("pointermove", (event) => {
  if (!dragged) return;
  const scale = box.width / picture.clientWidth;
  const [dx, dy] = [event.clientX - dragged.clientX, event.clientY - dragged.clientY];
  dragged = event;
  look(box.x - dx * scale, box.y - dy * scale, box.width, box.height);
});
byId("fit").addEventListener("click", () => fit(true));
window.addEventListener("pointercancel", () => (dragged = null));

const listed = [...(byId("rings") ?? byId("ends")).tBodies[0].rows];
if (byId("rings")) listed.forEach((row, number) => onChoice(row, () => show(number)));
byId("find").addEventListener("input", () => {
  listed.forEach((row, number) => {
    row.hidden = !(byId("rings") ? views[number].nodes.some(isFound) : matches(row.cells[0].textContent));
  });
  const first = listed.findIndex((row) => !row.hidden);
  if (byId("rings") && first >= 0 && listed[views.indexOf(view)].hidden) show(first);
  else markFound();
});
show(0);
