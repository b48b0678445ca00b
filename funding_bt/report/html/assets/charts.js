// Drawing the figures to fit the screen and its theme, and saving them as images.

const SLIDE_PIXELS = 1920;
const darkScreen = matchMedia("(prefers-color-scheme: dark)");
const darkColours = new Map(
  Object.entries(JSON.parse(document.getElementById("dark-colours").textContent)),
);
const embedded = new Map();

const dataOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

// Draws a figure's specification as the page shows it: untitled, and in the screen's theme.
async function embed(box, { title, ...chart }) {
  const dark = darkScreen.matches;
  const themed = (_, value) => (dark && darkColours.get(value)) || value;
  const spec = JSON.parse(JSON.stringify(chart), themed);
  const params = [{ name: "room", value: box.clientWidth }];
  const tooltip = { theme: dark ? "dark" : "light" };
  const options = { mode: "vega-lite", renderer: "svg", actions: false, tooltip };
  embedded.get(box)?.finalize();
  const result = await vegaEmbed(box, { ...spec, params, background: null, padding: 4 }, options);
  embedded.set(box, result);
  return result.view;
}

// A line's own tooltip gives only its first point, so unseen dots along it answer instead.
function tooltipTargets({ mark, transform = [], encoding: { x, y, tooltip } }) {
  const dots = { type: "circle", size: 200, opacity: 0, aria: false };
  return mark.type === "line" ? [{ mark: dots, transform, encoding: { x, y, tooltip } }] : [];
}

// Draws a figure's panels in fewer columns, and then narrower, until they fit.
async function drawFigure(figure) {
  const [box, spec] = [figure.querySelector(".chart"), dataOf(figure)];
  for (const panel of spec.concat) panel.layer.push(...panel.layer.flatMap(tooltipTargets));
  for (let attempt = 0; attempt < 4; attempt++) {
    await embed(box, spec);
    const [width, room] = [+box.querySelector("svg").getAttribute("width"), box.clientWidth];
    if (width <= room) return;
    const columns = Math.min(spec.columns, spec.concat.length);
    spec.columns = Math.max(1, Math.floor((columns * room) / width));
    const excess = Math.max(0, Math.ceil(width / columns - room));
    for (const panel of spec.concat) panel.width = Math.max(90, panel.width - excess);
  }
}

// Saves a figure at its full size, with its title and in the light theme, whatever the screen.
async function save(spec, name, form) {
  const options = { mode: "vega-lite", renderer: "svg", actions: false };
  const { view, finalize } = await vegaEmbed(document.createElement("div"), spec, options);
  const svg = await view.toSVG();
  let image = new Blob([svg], { type: "image/svg+xml" });
  if (form === "png") {
    const canvas = await view.toCanvas((SLIDE_PIXELS + 0.01) / svg.match(/ width="([\d.]+)"/)[1]);
    image = await new Promise((resolve) => canvas.toBlob(resolve));
  }
  finalize();
  const file = `${name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/-$/, "")}.${form}`;
  const link = Object.assign(document.createElement("a"), { download: file });
  link.href = URL.createObjectURL(image);
  link.click();
}

// `describe` returns the figure's specification and the name of its file.
function offerSaving(figure, describe) {
  for (const button of figure.querySelectorAll("[data-save]")) {
    button.onclick = () => save(...describe(), button.dataset.save);
  }
}
