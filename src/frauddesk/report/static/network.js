// Draws the views that scenes.py lays out. Users' text goes in only as text nodes.
"use strict";
const byId = (id) => document.getElementById(id);
const views = JSON.parse(byId("views").textContent);
const picture = byId("picture");
const RADIUS = 10;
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
  const [x, y] = ["x", "y"].map((axis) => (from[axis] + 2 * via[axis] + to[axis]) / 4);
  add(group, "text", { x, y: y + 4 }, arrow.label);
  add(group, "title", {}, `${arrow.from} → ${arrow.to}: ${arrow.title}`);
  return group;
}

function drawNode(node) {
  const group = add(byId("drawing"), "g", {
    class: `node ${node.kind ?? ""}`,
    transform: `translate(${node.x} ${node.y})`,
    tabindex: 0,
    role: "button",
  });
  add(group, "title", {}, node.id);
  add(group, "circle", { r: RADIUS });
  add(group, "text", { y: RADIUS + 15 }, shortened(node.name ?? node.id));
  onChoice(group, () => pick(picked === node.id ? null : node.id));
  return group;
}

function onChoice(element, act) {
  element.addEventListener("click", act);
  element.addEventListener("keydown", (event) => event.key === "Enter" && act());
}

function pick(id) {
  picked = id;
  const own = view.arrows.filter((arrow) => !id || arrow.from === id || arrow.to === id);
  const near = new Set(own.flatMap((arrow) => [arrow.from, arrow.to]));
  for (const arrow of view.arrows) arrow.drawn.classList.toggle("faded", !own.includes(arrow));
  for (const node of view.nodes) {
    node.drawn.classList.toggle("faded", !near.has(node.id));
    node.drawn.classList.toggle("picked", node.id === id);
  }
  const table = byId("transfers");
  const style = (column) => ({ class: ["amount", "traced"].includes(view.columns[column]) ? "sum" : "" });
  const parties = ["sender", "receiver", "shared", "bridged_to"].map((name) => view.columns.indexOf(name));
  table.tHead.replaceChildren();
  table.tBodies[0].replaceChildren();
  const head = add(table.tHead, "tr");
  view.columns.forEach((name, column) => add(head, "th", style(column), name.replace("_", " ")));
  for (const cells of view.rows.filter((row) => !id || parties.some((column) => row[column] === id))) {
    const row = add(table.tBodies[0], "tr");
    cells.forEach((text, column) => add(row, "td", { ...style(column), title: text }, shortened(text)));
  }
}

function look(x, y, width, height) {
  box = { x, y, width, height };
  picture.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
}

function fit() {
  const drawn = byId("drawing").getBBox();
  const scale = Math.max((drawn.width + 60) / picture.clientWidth, (drawn.height + 40) / picture.clientHeight, 0.85);
  const [width, height] = [picture.clientWidth * scale, picture.clientHeight * scale];
  look(drawn.x + (drawn.width - width) / 2, drawn.y + (drawn.height - height) / 2, width, height);
}

function show(number) {
  view = views[number];
  byId("title").textContent = view.title;
  byId("drawing").replaceChildren();
  const nodes = new Map(view.nodes.map((node) => [node.id, node]));
  view.arrows.forEach((arrow, place) => {
    const twins = view.arrows.slice(0, place).filter((one) => one.from === arrow.from && one.to === arrow.to);
    arrow.drawn = drawArrow(arrow, nodes.get(arrow.from), nodes.get(arrow.to), twins.length);
  });
  for (const node of view.nodes) node.drawn = drawNode(node);
  byId("rings")?.querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("rings")?.tBodies[0].rows[number].setAttribute("aria-current", "true");
  pick(null);
  fit();
}

picture.addEventListener("wheel", (event) => {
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
byId("fit").addEventListener("click", fit);

const listed = [...(byId("rings") ?? byId("ends")).tBodies[0].rows];
if (byId("rings")) listed.forEach((row, number) => onChoice(row, () => show(number)));
byId("find").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  listed.forEach((row, number) => {
    const accounts = byId("rings") ? views[number].all : [row.cells[0].textContent];
    row.hidden = !accounts.some((account) => account.toLowerCase().includes(wanted));
  });
});
show(0);
