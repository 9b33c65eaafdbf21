const collator = new Intl.Collator("en", { numeric: true });
const number = /^-?\d+(\.\d+)?(e[+-]?\d+)?(?=$|[ *])/;

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    // Numbers come first, then text, then empty cells, whichever the direction.
    return { row, text, value: parseFloat(text), kind: number.test(text) ? 0 : text ? 1 : 2 };
  });
  keyed.sort((a, b) => a.kind - b.kind || sign * (a.kind ? collator.compare(a.text, b.text) : a.value - b.value));
  body.append(...keyed.map((entry) => entry.row));
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (heading) sortBy(heading);
});
