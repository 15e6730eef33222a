// The Policy page's suggestions, checking while typing, and rule figures. It works without them.
"use strict";

const MOST_SUGGESTIONS = 8;
const PAUSE_BEFORE_CHECK = 500; // milliseconds

function suggestIn(field, known) {
  const list = Object.assign(document.createElement("ul"), { id: "suggestions", hidden: true });
  Object.assign(list, { role: "listbox", ariaLabel: "Suggestions" });
  field.closest(".typing").append(list);
  field.ariaAutoComplete = "list";
  field.setAttribute("aria-controls", list.id);
  let offered = [];
  let chosen = 0;
  let start = 0;

  function show(found, at = 0) {
    [offered, chosen] = [found, at];
    list.replaceChildren(...found.map(option));
    list.hidden = !found.length;
    field.setAttribute("aria-activedescendant", found.length ? `suggestion-${at}` : "");
  }

  function option([name, what], place) {
    const item = Object.assign(document.createElement("li"), { id: `suggestion-${place}` });
    Object.assign(item, { role: "option", ariaSelected: String(place === chosen) });
    item.append(Object.assign(document.createElement("code"), { textContent: name }));
    item.append(Object.assign(document.createElement("span"), { textContent: what }));
    item.addEventListener("mousedown", (event) => (event.preventDefault(), accept(name)));
    return item;
  }

  function accept(name) {
    field.setRangeText(`${name} `, start, field.selectionStart, "end");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function offer(evenForNothing) {
    const before = field.value.slice(0, field.selectionStart);
    const lines = before.split("\n");
    const condition = field.name === "when" ? before : lines.at(-1).match(/^\s*when\s*=\s*"(.*)/)?.[1];
    const inText = condition === undefined || condition.split("'").length % 2 === 0;
    const word = inText ? "" : condition.match(/[\p{L}\p{N}_]*$/u)[0].toLowerCase();
    const wantsList = !inText && /\bin\s+[\p{L}\p{N}_]*$/iu.test(condition);
    const isName = word && !/^(\d+|and?|or|not?|in|is|null|like)$/.test(word);
    if (inText || !(isName || wantsList || evenForNothing)) return show([]);
    start = before.length - word.length;
    const place = ([name]) => name.toLowerCase().indexOf(word);
    const found = known.filter((one) => place(one) >= 0 && (one[1] === "list") === wantsList);
    found.sort((a, b) => Math.sign(place(a)) - Math.sign(place(b)));
    const below = (lines.length + 0.5) * parseFloat(getComputedStyle(field).lineHeight);
    const top = field.name === "when" ? field.offsetHeight : below - field.scrollTop;
    list.style.top = `${field.offsetTop + top + 2}px`;
    const complete = found.some(([name]) => name.toLowerCase() === word);
    show(complete ? [] : found.slice(0, MOST_SUGGESTIONS));
  }

  field.addEventListener("input", () => offer(false));
  for (const name of ["blur", "click"]) field.addEventListener(name, () => show([]));
  field.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (event.key === " " && event.ctrlKey) offer(true);
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) field.form.requestSubmit();
    else if (!offered.length) return;
    else if (step) show(offered, (chosen + step + offered.length) % offered.length);
    else if (event.key === "Enter" || event.key === "Tab") accept(offered[chosen][0]);
    else if (event.key === "Escape") show([]);
    else return show([]);
    event.preventDefault();
    event.stopPropagation();
  });
}

function checkWhileTyping(field) {
  const fault = document.querySelector("#fault");
  let timer;
  async function check() {
    const checked = field.value;
    if (!checked.trim()) return fault.replaceChildren();
    const body = new URLSearchParams(new FormData(field.form));
    const sent = fetch(field.form.dataset.check, { method: "POST", body, redirect: "manual" });
    const answer = await sent.catch(() => null);
    const html = answer?.ok ? await answer.text() : "";
    if (field.value === checked) fault.innerHTML = html;
  }
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE_BEFORE_CHECK);
  });
  fault.addEventListener("click", ({ target: { dataset } }) => {
    if (!dataset.line) return;
    const lines = field.value.split("\n").slice(0, dataset.line);
    const end = lines.join("\n").length;
    field.focus();
    field.setSelectionRange(end - lines.at(-1).length, end);
    field.scrollTop = (lines.length - 4) * parseFloat(getComputedStyle(field).lineHeight);
  });
}

async function fetchFigures(link) {
  link.textContent = "Counting hits…";
  const answer = await fetch(link.href, { redirect: "manual" }).catch(() => null);
  if (!answer?.ok) return void (link.textContent = "Count their hits");
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  document.querySelector("#rules").replaceWith(page.querySelector("#rules"));
}

const editor = document.querySelector("#editor");
if (editor) {
  const field = editor.querySelector("textarea");
  suggestIn(field, JSON.parse(editor.dataset.suggestions));
  checkWhileTyping(field);
  editor.addEventListener("submit", () => (editor.querySelector("button.main").textContent = "Previewing…"));
  // What is published is what was previewed, so an edit must not look as if it were.
  editor.addEventListener("input", () => {
    document.querySelector("#outdated")?.removeAttribute("hidden");
    document.querySelector("#publish button")?.setAttribute("disabled", "");
  });
}
const figures = document.querySelector("#figures");
if (figures) fetchFigures(figures);
