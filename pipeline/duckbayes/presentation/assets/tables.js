// Helpers that the page's scripts share, and the sorting of its tables. Data enters the page only by textContent.

const getElement = (id) => document.getElementById(id);
const formatCount = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 100 ? 3 : 1 });
const formatPercent = (p) => (p > 0 && p < 0.00005 ? "<0.01" : (100 * p).toFixed(p > 0 && p < 0.001 ? 2 : 1)) + "%";

function appendElement(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function compareKeys(left, right) {
  return typeof left === "number" ? left - right : left.localeCompare(right, undefined, { numeric: true });
}

// Calls sortRows(column, sign) when a heading is clicked. The first click sorts numbers down and text up.
function enableSorting(table, sortRows, isNumeric) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.onclick = () => {
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric(column);
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.ariaSort = isDescending ? "descending" : "ascending";
      sortRows(column, isDescending ? -1 : 1);
    };
  });
}

// Shows a hint above `container` whenever its table is wider than it is.
function trackOverflow(container) {
  const hint = Object.assign(document.createElement("p"), { className: "overflow-hint", hidden: true });
  hint.textContent = "Scroll sideways for more columns →";
  container.before(hint);
  const observer = new ResizeObserver(() => (hint.hidden = container.scrollWidth <= container.clientWidth + 1));
  observer.observe(container);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const isNumeric = (column) => table.tHead.rows[0].cells[column].classList.contains("number");
  const sortRows = (column, sign) => {
    const getKey = ({ cells }) => (isNumeric(column) ? Number(cells[column].dataset.sort ?? -1) : cells[column].textContent);
    body.append(...[...body.rows].sort((left, right) => sign * compareKeys(getKey(left), getKey(right))));
  };
  enableSorting(table, sortRows, isNumeric);
}
document.querySelectorAll(".scroll").forEach(trackOverflow);

