// Keys, drafts, and keeping a claim alive. Every page also works without this script.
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

// A note outlasts every way of leaving its case, a sign-in included, until it is saved. The ticks
// and the verdict last only until the case is next shown, so they never override a later visit's.
const draftOf = (id) => `draft ${id}`;
const arrival = new URLSearchParams(location.search);
for (const name of ["saved", "noted"]) {
  const key = draftOf(arrival.get(name));
  if (JSON.parse(sessionStorage[key] ?? "{}").sent) sessionStorage.removeItem(key);
}
one("[action$='/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());

if (verdict) {
  const { note, revision, verdict: choice } = verdict.elements;
  const ticks = [...verdict.querySelectorAll("[name=alert]")];
  const key = draftOf(verdict.action.split("/").at(-2));
  const { author } = note.dataset;
  const draft = JSON.parse(sessionStorage[key] ?? "{}");
  let byHand = false;
  const keep = (more) => (sessionStorage[key] = JSON.stringify({ author, note: note.value, ...more }));
  const choices = (withTicks) => ({
    revision: revision.value,
    verdict: choice.value,
    byHand,
    ticked: withTicks ? ticks.filter((tick) => tick.checked).map((tick) => tick.value) : null,
  });
  if (draft.author === author) note.value ||= draft.note;
  if (draft.author === author && draft.revision === revision.value) {
    ({ byHand, verdict: choice.value } = draft);
    for (const tick of draft.ticked ? ticks : []) tick.checked = draft.ticked.includes(tick.value);
    one(".alerts [aria-current] input")?.focus();
  }
  keep();
  note.addEventListener("input", () => keep());
  for (const tick of ticks) tick.addEventListener("change", () => (byHand = true));
  // Opening one transaction of a closed case ticks just that one, unless the person chose others.
  one(".alerts")?.addEventListener("click", ({ target }) => target.closest("a") && keep(choices(byHand)));
  document.addEventListener("submit", ({ target }) => {
    if (target.action.startsWith(verdict.action.replace(/verdict$/, ""))) {
      keep({ ...choices(true), sent: target === verdict });
    }
  });

  // The browser would move the focus to the verdicts, where typing fires the single keys.
  const askForVerdict = (event) => {
    if (event.target.name !== "verdict") return;
    event.preventDefault();
    one("#no-verdict").hidden = false;
    note.focus();
  };
  verdict.addEventListener("invalid", askForVerdict, { capture: true });
  verdict.addEventListener("change", () => (one("#no-verdict").hidden ||= Boolean(choice.value)));
}

// A page that Back brings from memory is a new visit, and not a form being sent again.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const token of document.querySelectorAll("[name=once]")) token.value += Math.random();
});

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
