// Sorting and searching the tables.

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const words = new Intl.Collator("en", { numeric: true });
  const rows = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: numberIn(text) };
  });
  const byWords = (a, b) => sign * words.compare(a.text, b.text);
  // Blanks stay last either way.
  const byNumbers = (a, b) =>
    isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number) || byWords(a, b);
  rows.sort(heading.matches(".text") ? byWords : byNumbers);
  body.replaceChildren(...rows.map(({ row }) => row));
  for (const { row } of rows) row.classList.remove("group");
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

// The first number in a cell. An age such as 3d is taken in minutes.
function numberIn(text) {
  const unit = { h: 60, d: 1440 }[text.match(/\d([hd])!?$/)?.[1]] ?? 1;
  return unit * parseFloat(text.replace(/[,<>]/g, ""));
}

// Shows the rows whose names hold every word that was typed.
function search(box) {
  const table = box.closest(".table");
  const wanted = box.value.toLowerCase().split(/[\s,]+/);
  const rows = [...table.querySelector("tbody").rows];
  for (const row of rows) {
    const names = [...row.querySelectorAll(".text")].map((cell) => cell.textContent).join(" ");
    row.hidden = !wanted.every((word) => names.toLowerCase().includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  table.querySelector("output").value = `${shown} of ${rows.length} rows`;
}

// Rules a line wherever the venue, lead or horizon changes. A phone hides a lone venue.
function markGroups(table) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  const columns = ["where", "venue", "lead", "horizon", "top", "cost bp"]
    .map((name) => headings.indexOf(name))
    .filter((column) => column >= 0);
  let before;
  for (const row of table.tBodies[0].rows) {
    const group = columns.map((column) => row.cells[column].textContent).join();
    row.classList.toggle("group", before !== undefined && group !== before);
    before = group;
  }
  const hasOneVenue = columns[0] === 0 && !table.querySelector(".group");
  table.classList.toggle("one-venue", hasOneVenue && ["where", "venue"].includes(headings[0]));
}

function startTables() {
  for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
  for (const box of document.querySelectorAll("[type=search]")) box.oninput = () => search(box);
  document.querySelectorAll("table").forEach(markGroups);
}
