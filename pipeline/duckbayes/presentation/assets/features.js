// A heat map of each feature's probability table, and the search over them.

const INITIAL_ROWS = 16;
const MAX_UNCUT_ROWS = 24;
const EAGER_MAPS = 24; // The others are drawn when they come near the viewport.
const { classes, alpha, features } = JSON.parse(getElement("tables").textContent);
const [searchInput, measureSelect] = [getElement("search"), getElement("measure")];

const normalizeText = (text) => text.normalize("NFKC").toLowerCase().trim();

// Each measure has a level's value in one class, its format, and a caption.
const MEASURES = {
  likelihood: {
    getValue: (level, classIndex) => level.likelihood[classIndex],
    format: formatPercent,
    describe: (feature, level) =>
      `P(value | class), smoothed: alpha = ${alpha} is added to every count. ` +
      `For “${level.name}” in “${classes[0]}”: ${formatSmoothing(feature, level, 0)}.`,
  },
  posterior: {
    getValue: (level, classIndex) => level.n[classIndex] / (level.total || 1),
    format: formatPercent,
    describe: () => "P(class | value): each class's count over the value's count, not smoothed.",
  },
  rows: {
    getValue: (level, classIndex) => level.n[classIndex],
    format: formatCount,
    describe: () => "Training counts of each value in each class.",
  },
};

function formatSmoothing(feature, level, classIndex) {
  const [n, classTotal, levelCount] = [level.n[classIndex], feature.class_totals[classIndex], feature.level_count].map(formatCount);
  return `(${n} + ${alpha}) / (${classTotal} + ${alpha} × ${levelCount}) = ${formatPercent(level.likelihood[classIndex])}`;
}

// Whether `text` is a number within a bin whose label is "(low, high]", or several such ranges.
function isInBin(text, label) {
  const parseEdge = (edge) => Number(edge.replace("inf", "Infinity"));
  const ranges = [...label.matchAll(/\(([^,]+), ([^)\]]+)/g)];
  return text !== "" && ranges.some(([, low, high]) => parseEdge(low) < Number(text) && Number(text) <= parseEdge(high));
}

class HeatMap {
  constructor(feature) {
    this.feature = feature;
    this.key = normalizeText(feature.name);
    this.levels = feature.levels.map(([value, total, n, likelihood], index) => {
      const name = value ?? "(missing)";
      return { name, key: normalizeText(name), index, total, n, likelihood };
    });
    // Bins and a few numeric codes read best in numeric order, and other values from the most frequent down.
    const hasCodes = this.levels.length <= MAX_UNCUT_ROWS && this.levels.every(({ name }) => /^-?[\d.]+$|^\(missing\)$/.test(name));
    if (!feature.is_ordered) this.levels.sort((left, right) => (hasCodes ? left.name - right.name : right.total - left.total));
    this.card = appendElement(getElement("heat-maps"), "div", "", `card feature ${classes.length > 5 ? "wide" : ""}`);
    appendElement(this.card, "h3", feature.name);
    const limit = this.levels.length < feature.level_count ? `, of which the ${formatCount(this.levels.length)} most frequent are in this report` : "";
    appendElement(this.card, "p", `${feature.role} · ${feature.size}${limit}`);
    if (feature.curves) {
      const curveTexts = classes.map((name, classIndex) => `${name} ${feature.curves[classIndex]}`);
      appendElement(this.card, "p", `Scored by normal curves: ${curveTexts.join("; ")}`);
    }
    this.caption = appendElement(this.card, "p", "", "caption");
    this.container = appendElement(this.card, "div", "", "scroll");
    trackOverflow(this.container);
    this.hiddenNote = appendElement(this.card, "p", "", "hidden-note");
    this.moreButton = Object.assign(appendElement(this.card, "button", "", "more"), { hidden: true });
    this.moreButton.onclick = () => ((this.isExpanded = true), this.draw());
  }

  // Returns the levels that match one search term: part of the feature's name, part of a value, or feature=value.
  matchLevels(term, featureKeys) {
    if (this.key.includes(term)) return this.levels;
    for (const { index } of term.matchAll(/[=:]/g)) {
      const [name, value] = [term.slice(0, index).trim(), term.slice(index + 1).trim()];
      if (!name || !(featureKeys.has(name) ? this.key === name : this.key.includes(name))) continue;
      const equal = this.levels.filter(({ key }) => key === value);
      const containing = this.levels.filter(({ key }) => this.feature.is_ordered && isInBin(value, key));
      return [equal, containing].find(({ length }) => length) ?? this.levels.filter(({ key }) => key.includes(value));
    }
    return this.levels.filter(({ key }) => key.includes(term));
  }

  clear() {
    this.container.firstChild?.tBodies[0].replaceChildren();
    this.card.classList.remove("drawn");
  }

  draw() {
    const measure = MEASURES[measureSelect.value];
    const values = this.levels.flatMap((level) => classes.map((_, classIndex) => measure.getValue(level, classIndex)));
    const [low, high] = [Math.min(...values) / 2, Math.max(...values)];
    const matches = [...this.matches];
    if (this.order) {
      const { column, sign } = this.order;
      const keys = [(level) => (this.feature.is_ordered ? level.index : level.name), (level) => level.total];
      const getKey = keys[column] ?? ((level) => measure.getValue(level, column - 2));
      matches.sort((left, right) => sign * compareKeys(getKey(left), getKey(right)));
    }
    const visible = this.isExpanded || matches.length <= MAX_UNCUT_ROWS ? matches : matches.slice(0, INITIAL_ROWS);
    const body = (this.container.firstChild ?? this.createTable()).tBodies[0];
    body.replaceChildren();
    for (const level of visible) {
      const row = appendElement(body, "tr");
      appendElement(row, "th", level.name).scope = "row";
      appendElement(row, "td", formatCount(level.total), "count");
      classes.forEach((name, classIndex) => {
        const value = measure.getValue(level, classIndex);
        const cell = appendElement(row, "td", measure.format(value), "cell");
        cell.style.setProperty("--shade", `${(100 * ((value - low) / (high - low || 1)) ** 0.85).toFixed(0)}%`);
        cell.title = `P(${level.name} | ${name}) = ${formatSmoothing(this.feature, level, classIndex)}`;
      });
    }
    this.caption.textContent = measure.describe(this.feature, visible[0]);
    this.hiddenNote.hidden = visible.length === this.levels.length;
    const cause = matches.length < this.levels.length ? ` The search matches ${formatCount(matches.length)}.` : "";
    this.hiddenNote.textContent = `Showing ${formatCount(visible.length)} of ${formatCount(this.levels.length)} rows.${cause}`;
    this.moreButton.hidden = visible.length === matches.length;
    this.moreButton.textContent = `Show all ${formatCount(matches.length)}`;
    this.card.classList.add("drawn");
  }

  createTable() {
    const table = appendElement(this.container, "table", "", `heat ${classes.length > 6 ? "dense" : ""}`);
    const headings = appendElement(appendElement(table, "thead"), "tr");
    for (const name of ["Value", "Count", ...classes]) appendElement(appendElement(headings, "th"), "button", name);
    headings.cells[1].className = "count";
    appendElement(table, "tbody");
    enableSorting(table, (column, sign) => ((this.order = { column, sign }), this.draw()), (column) => column > 0);
    return table;
  }
}

const heatMaps = features.map((feature) => new HeatMap(feature));
const heatMapByCard = new Map(heatMaps.map((map) => [map.card, map]));
const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting && !entry.target.hidden)) {
      viewportObserver.unobserve(target);
      heatMapByCard.get(target).draw();
    }
  },
  { rootMargin: "1200px" },
);

function applySearch() {
  const query = normalizeText(searchInput.value);
  // A combined reason of `score --explain` reads "a=x & b=y".
  const terms = /=.* & .*=/.test(query) ? query.split(" & ") : [query];
  const featureKeys = new Set(heatMaps.map(({ key }) => key));
  viewportObserver.disconnect();
  for (const map of heatMaps) {
    map.matches = [...new Set(terms.flatMap((term) => map.matchLevels(term, featureKeys)))];
    map.card.hidden = !map.matches.length;
    map.clear();
  }
  const matching = heatMaps.filter((map) => map.matches.length);
  matching.forEach((map, index) => (index < EAGER_MAPS ? map.draw() : viewportObserver.observe(map.card)));
  const columns = new Set(matching.map((map) => map.feature.column));
  for (const row of getElement("columns").tBodies[0].rows) {
    const name = row.cells[0].textContent;
    row.hidden = !columns.has(name) && !normalizeText(name).includes(query);
  }
  const summary = `${matching.length} of ${heatMaps.length} features match “${searchInput.value.trim()}”. The others are hidden.`;
  getElement("matches").textContent = query ? summary : "";
}

searchInput.oninput = measureSelect.onchange = applySearch;
// A browser may restore the controls' values on Back, with no input event.
window.addEventListener("pageshow", applySearch);
window.addEventListener("popstate", () => setTimeout(applySearch));
window.addEventListener("beforeprint", () => heatMaps.forEach((map) => map.matches.length && map.draw()));
// A browser scrolls a focused element into the viewport, but not out from under the sticky controls.
document.addEventListener("focusin", ({ target }) => {
  const controls = document.querySelector(".controls");
  if (!target.matches(".controls ~ * :focus-visible")) return;
  const overlap = controls.offsetHeight + 8 - target.getBoundingClientRect().top;
  if (overlap > 0) window.scrollBy(0, -overlap);
});
applySearch();

