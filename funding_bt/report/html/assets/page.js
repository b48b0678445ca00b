const { specs, fans } = JSON.parse(document.getElementById("data").textContent);
const actions = { export: true, source: false, compiled: false, editor: false };
const drawn = {};

async function draw(name, spec) {
  drawn[name]?.finalize();
  const options = { mode: "vega-lite", renderer: "svg", actions, downloadFileName: name };
  drawn[name] = await vegaEmbed(document.getElementById(name), spec, options);
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replace(/[,<]/g, ""));
  const byWords = (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  // Blanks stay last either way.
  const byNumbers = (a, b) =>
    isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || byWords(a, b);
  body.append(...[...body.rows].sort(heading.matches(".text") ? byWords : byNumbers));
  body.classList.add("sorted");
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

function offer(select, names) {
  const chosen = select.value;
  select.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name)));
  if (names.includes(chosen)) select.value = chosen;
}

function drawFan() {
  const [contract, model] = ["contract", "model"].map((id) => document.getElementById(id));
  if (!contract.length) offer(contract, fans.map((fan) => fan.contract));
  const own = fans.filter((fan) => fan.contract === contract.value);
  offer(model, own.map((fan) => fan.model));
  contract.onchange = model.onchange = drawFan;
  const values = own.filter((fan) => fan.model === model.value).map((fan) => ({ ...fan }));
  return draw("fan", { ...specs.fan, data: { values } });
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.onclick = () => sortBy(heading);
}
for (const [name, spec] of Object.entries(specs)) {
  await (name === "fan" ? drawFan() : draw(name, spec));
}
document.body.dataset.drawn = "all";
