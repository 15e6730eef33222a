"use strict";

(() => {
  const { table, points, k } = page.detectors;
  const section = document.getElementById("unusualness");
  const form = section.querySelector("form");
  const { across, up, cutoff: slider } = form.elements;
  const { data: traces, layout } = page.charts.unusualness;
  let curve;

  function span(name) {
    const values = [...points.ordinary[name], ...points.fraud[name]];
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = (high - low) * 0.04 || 1;
    return [low - margin, high + margin];
  }

  function chooseMeasures() {
    [points.ordinary, points.fraud].forEach((rows, place) =>
      Object.assign(traces[place], { x: rows[across.value], y: rows[up.value] }),
    );
    for (const [axis, choice] of [[layout.xaxis, across], [layout.yaxis, up]]) {
      axis.title.text = `${choice.selectedOptions[0].text} (higher is more unusual)`;
      axis.range = span(choice.value);
    }
    // Its cut-offs fall, and a slider's must rise to the right.
    const falling = Object.entries(table.find((detector) => detector.name === up.value).curve);
    curve = Object.fromEntries(falling.map(([name, values]) => [name, [...values].reverse()]));
    slider.max = curve.cutoff.length - 1;
    slider.value = nearest(curve.alerts_per_day, k);
    moveCutoff();
  }

  function moveCutoff() {
    const place = slider.valueAsNumber;
    const [cutoff, caught, falseAlarms] = [curve.cutoff, curve.caught, curve.false_alarms].map(
      (figures) => figures[place],
    );
    form.querySelector("output").textContent = formats.decimal(cutoff);
    slider.setAttribute("aria-valuetext", formats.decimal(cutoff));
    showFigures(section, {
      caught,
      false_alarms: falseAlarms,
      alerts_per_day: curve.alerts_per_day[place],
      alerts_per_fraud: (caught + falseAlarms) / caught,
    });
    Object.assign(layout.shapes[0], { y0: cutoff, y1: cutoff });
    draw("unusualness");
  }

  chooseMeasures();
  across.addEventListener("change", chooseMeasures);
  up.addEventListener("change", chooseMeasures);
  slider.addEventListener("input", moveCutoff);
  onDrag(document.getElementById("unusualness-chart"), "y", (position) => {
    slider.value = nearest(curve.cutoff, position);
    moveCutoff();
  });
})();
