// Keys, and keeping a claim alive. Every page also works without this script.
"use strict";

const one = (selector) => document.querySelector(selector);
const verdict = one("#verdict");

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(at + step, rows.length - 1))]?.querySelector("input, a").focus();
}

function inRow(selector) {
  document.activeElement.closest("[data-row]")?.querySelector(selector)?.click();
}

const moves = { j: () => move(1), k: () => move(-1), x: () => inRow("input"), o: () => inRow("a") };

function press(key) {
  const target = one(`[data-key="${CSS.escape(key)}"]:not(:disabled)`);
  if (Object.hasOwn(moves, key)) moves[key]();
  else if (!target) return false;
  else if (target.type === "search") target.focus();
  else target.click();
  if (target?.name === "verdict") verdict.elements.note.focus();
  return true;
}

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.isComposing || event.altKey || one("dialog[open]")) return;
  if (field && event.key === "Escape") {
    field.blur();
  } else if (field?.name === "note" && event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    if (!event.repeat) verdict.querySelector("button.main").click();
  } else if (!field && !event.ctrlKey && !event.metaKey && !localStorage.keysOff) {
    const repeats = event.repeat && !"jk".includes(event.key);
    if (!repeats && press(event.key)) event.preventDefault();
  }
});

if (one("#keys")) {
  const keysOn = one("#keys-on");
  keysOn.checked = !localStorage.keysOff;
  keysOn.addEventListener("change", () => (localStorage.keysOff = keysOn.checked ? "" : "yes"));
  one("#show-keys").hidden = false;
  one("#show-keys").addEventListener("click", () => one("#keys").showModal());
}

// Blocking, or looking at another of the case's transactions, must not lose the ticks or the note.
if (verdict) {
  const { note, revision } = verdict.elements;
  const ticks = [...verdict.querySelectorAll("[name=alert]")];
  const page = `${verdict.action} ${revision.value}`;
  const draft = JSON.parse(sessionStorage.draft ?? "{}");
  sessionStorage.removeItem("draft");
  if (draft.page === page) {
    note.value = draft.note;
    for (const tick of ticks) tick.checked = draft.ticked.includes(tick.value);
    one(".alerts [aria-current] input").focus();
  }
  const keepDraft = () => {
    const ticked = ticks.filter((tick) => tick.checked).map((tick) => tick.value);
    sessionStorage.draft = JSON.stringify({ page, ticked, note: note.value });
  };
  one(".alerts")?.addEventListener("click", (event) => event.target.closest("a") && keepDraft());
  one("#block")?.addEventListener("submit", keepDraft);
}

const shownStep = one("#timeline [aria-current]");
if (shownStep) {
  const panel = shownStep.closest(".scroll");
  panel.scrollTop = shownStep.offsetTop - panel.clientHeight / 2;
}

// Only a person at work renews a claim, so a forgotten tab lets it lapse.
if (verdict?.dataset.renew) {
  let active = false;
  for (const name of ["keydown", "pointermove", "wheel"]) {
    document.addEventListener(name, () => (active = true), { passive: true });
  }
  setInterval(async () => {
    if (!active) return;
    active = false;
    const body = new URLSearchParams({ csrf: verdict.elements.csrf.value });
    const sent = fetch(verdict.dataset.renew, { method: "POST", body, redirect: "manual" });
    const answer = await sent.catch(() => null);
    if (answer && answer.status < 500) one("#claim-lost").hidden = answer.status === 204;
  }, verdict.dataset.seconds * 1000);
}

one("[data-largest]")?.addEventListener("change", ({ target }) => {
  const over = target.files[0]?.size > target.dataset.largest;
  target.setCustomValidity(over ? "This file is over the limit. Split it into smaller ones." : "");
});
