// The threshold slider. Each curve's points are [threshold, true positives, false positives], highest threshold first.

const curves = JSON.parse(getElement("curves").textContent);

function updateThreshold() {
  const [curveIndex, slider] = [Number(getElement("positive").value), getElement("threshold")];
  const { class: name, step, points } = curves[curveIndex];
  slider.step = step;
  const [, positives, negatives] = points.at(-1);
  const [, truePositives, falsePositives] = points.findLast(([threshold]) => threshold >= slider.valueAsNumber) ?? [1, 0, 0];
  const flagged = truePositives + falsePositives;
  const [precision, recall, volume] = [truePositives / flagged, truePositives / positives, flagged / (positives + negatives)];
  const texts = {
    class: name,
    rest: curves.length === 2 ? curves[1 - curveIndex].class : "other classes",
    threshold: slider.valueAsNumber.toFixed(step < 0.01 ? 3 : 2),
    truePositives: formatCount(truePositives),
    falsePositives: formatCount(falsePositives),
    falseNegatives: formatCount(positives - truePositives),
    trueNegatives: formatCount(negatives - falsePositives),
    precision: flagged ? formatPercent(precision) : "–",
    recall: formatPercent(recall),
    volume: formatPercent(volume),
  };
  for (const element of document.querySelectorAll("[data-show]")) element.textContent = texts[element.dataset.show];

  const panels = document.querySelectorAll(".curves");
  panels.forEach((panel, index) => (panel.hidden = index !== curveIndex));
  const positions = { roc: [falsePositives / negatives, recall], "precision-recall": [recall, precision], gains: [volume, recall] };
  for (const [chart, [x, y]] of Object.entries(positions)) {
    const area = panels[curveIndex].querySelector(`.${chart} .area`);
    const marker = area.querySelector(".marker") ?? appendElement(area, "i", "", "marker current");
    marker.hidden = Number.isNaN(y);
    Object.assign(marker.style, { left: `${100 * x}%`, bottom: `${100 * y}%` });
  }
}

if (curves.length) {
  getElement("decision").addEventListener("input", updateThreshold);
  window.addEventListener("pageshow", updateThreshold);
  updateThreshold();
}

