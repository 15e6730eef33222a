"use strict";

(() => {
  const data = page.explorer;
  const panel = document.querySelector("#explore .exploring");
  const form = panel.querySelector("form");
  const fields = [...form.querySelectorAll("input[name]")];
  const { data: traces, layout } = page.charts.explorer;
  const [curve, testedMark, ownMark] = traces;
  const figure = form.dataset.curve;
  const tested = replay(data, data.settings);

  const isShare = (field) => "share" in field.dataset;
  const titleOf = (field) => field.labels[0].textContent.trim();
  const tidy = (value) => Number(value.toPrecision(12));

  /** A share is typed as a percentage, and an empty limit is no limit. */
  function read(field) {
    if (field.type === "checkbox") return field.checked;
    if (field.value === field.defaultValue) return data.settings[field.name];
    if (field.value === "") return null;
    return isShare(field) ? tidy(field.valueAsNumber / 100) : field.valueAsNumber;
  }

  /** A slider's stops, from the least on the left. "No limit" is the most. */
  function stopsOf(field) {
    const start = data.settings[field.name];
    const [least, most] = isShare(field)
      ? field.required ? [0.01, 1] : [Math.min(start || 1, 0.0001), Math.max(start, 0.1)]
      : [Math.max(start / 20, 1), Math.max(start * 5, 20)];
    const stops = new Set([0, start ?? 0]);
    for (let power = -6; power <= 10; power++) {
      for (const digit of [1, 1.5, 2, 3, 4, 5, 7]) {
        const stop = tidy(digit * 10 ** power);
        if (stop >= least && stop <= most && (field.step !== "1" || stop % 1 === 0)) stops.add(stop);
      }
    }
    return [...[...stops].sort((a, b) => a - b), ...(field.required ? [] : [null])];
  }

  const levers = [...form.querySelectorAll("[type=range]")].map((slider) => {
    const field = form.elements[slider.dataset.for];
    const stops = stopsOf(field);
    slider.max = stops.length - 1;
    const said = (value) =>
      value === null ? "no limit" : formats[isShare(field) ? "percent" : "number"](value);
    return { slider, field, stops, said };
  });
  let charted = levers[0];
  let chartedFor;

  /** Where a value lies among the stops, which may be between two. */
  function placeOf({ stops }, value) {
    if (stops.includes(value)) return stops.indexOf(value);
    const next = stops.findIndex((stop) => stop > value);
    if (next < 0) return stops.length - (stops.includes(null) ? 1.5 : 1);
    return next - (stops[next] - value) / (stops[next] - stops[next - 1]);
  }

  function move({ field, stops }, place) {
    const value = stops[place];
    field.value = value === null ? "" : isShare(field) ? tidy(value * 100) : value;
  }

  function showChart(settings, result) {
    const { field, stops, said } = charted;
    const others = JSON.stringify({ ...settings, [field.name]: "charted" });
    if (others !== chartedFor) {
      chartedFor = others;
      curve.x = stops.map((_, place) => place);
      curve.y = stops.map((stop) => replay(data, { ...settings, [field.name]: stop })[figure]);
      const every = Math.ceil(stops.length / 7);
      const ticks = curve.x.filter((place) => (stops.length - 1 - place) % every === 0);
      layout.xaxis.title.text = titleOf(field);
      layout.xaxis.range = [-0.6, stops.length - 0.4];
      Object.assign(layout.xaxis, { tickvals: ticks, ticktext: ticks.map((at) => said(stops[at])) });
    }
    const at = (value) => [placeOf(charted, value)];
    Object.assign(testedMark, { x: at(data.settings[field.name]), y: [tested[figure]] });
    Object.assign(ownMark, { x: at(settings[field.name]), y: [result[figure]] });
    draw("explorer");
  }

  function showResult(result) {
    showFigures(panel, result);
    for (const row of panel.querySelectorAll("tr:has([data-figure])")) {
      const own = row.querySelector("[data-figure]");
      const { figure: name, format } = own.dataset;
      const change = result[name] - tested[name];
      const size = formats[format](Math.abs(change));
      const moved = Math.abs(change) > 1e-6;
      row.querySelector(".change").textContent = moved ? (change > 0 ? "+" : "−") + size : "";
    }
  }

  function showSettings(settings) {
    const changed = Object.keys(settings).filter((name) => settings[name] !== data.settings[name]);
    const lines = changed.map((name) =>
      settings[name] === null ? `# delete the line of ${name}` : `${name} = ${settings[name]}`,
    );
    panel.querySelector("#to-publish").textContent = lines.join("\n");
    panel.classList.toggle("changed", changed.length > 0);
  }

  function say(selector, text) {
    panel.querySelector(selector).textContent = text;
  }

  function update() {
    const wrong = fields.find((field) => !field.validity.valid);
    say(".problem", wrong ? `${titleOf(wrong)}: ${wrong.validationMessage}` : "");
    panel.classList.toggle("refused", Boolean(wrong));
    if (wrong) return showResult({});

    const settings = { ...data.settings };
    for (const field of fields) settings[field.name] = read(field);
    const result = replay(data, settings);
    panel.classList.toggle("challenges", settings.challenge);
    for (const lever of levers) {
      lever.slider.value = Math.round(placeOf(lever, settings[lever.field.name]));
      lever.slider.setAttribute("aria-valuetext", lever.said(settings[lever.field.name]));
    }
    showResult(result);
    showSettings(settings);
    showChart(settings, result);

    // Other costs change the saving even where they change no decision.
    const { saving } = figuresOf(data, settings, tested.decisions);
    const repriced = figure === "saving" && Math.abs(saving - tested.saving) > 1e-6;
    say(".repriced", repriced ? `At your costs the tested decisions save ${formats.money(saving)}.` : "");
    panel.querySelector(".rough").hidden = isExact(data, settings);
  }

  onDrag(document.getElementById("explorer-chart"), "x", (place) => {
    move(charted, nearest(curve.x, place));
    update();
  });
  form.addEventListener("input", ({ target }) => {
    const lever = levers.find(({ slider, field }) => target === slider || target === field);
    if (target === lever?.slider) move(lever, target.valueAsNumber);
    charted = lever ?? charted;
    update();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.querySelector("button").addEventListener("click", () => {
    form.reset();
    update();
  });
  update();
})();
