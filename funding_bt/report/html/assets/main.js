// Starting the page, and redrawing it when the screen's width or theme changes.

const figures = [...document.querySelectorAll("figure[data-name]")];
const viewer = byId("viewer") && new FanViewer(byId("viewer"));

async function openAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  await viewer?.queue(() => viewer.open(asked));
  return asked.has("contract");
}

async function goToFan() {
  if (!(await openAddress())) return;
  byId("viewer").scrollIntoView();
  byId("plot").focus({ preventScroll: true });
}

// The address holds the fan's state, so a link to a section only scrolls.
function followLink(event) {
  const address = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = byId(address.slice(1));
  if (section) {
    section.tabIndex = -1;
    section.scrollIntoView();
    section.focus({ preventScroll: true, focusVisible: false });
  } else {
    history.pushState(null, "", address);
    goToFan();
  }
}

// A page that is read long after its run must not pass for this morning's.
function showAges() {
  for (const time of document.querySelectorAll("time")) {
    const hours = Math.round((Date.now() - Date.parse(time.dateTime)) / 3_600_000);
    const [count, unit] = hours < 48 ? [hours, "hour"] : [Math.round(hours / 24), "day"];
    if (count > 0) time.append(`, ${new Intl.RelativeTimeFormat("en").format(-count, unit)}`);
  }
}

async function drawFigures() {
  for (const figure of figures) {
    await drawFigure(figure);
    await new Promise((resolve) => setTimeout(resolve)); // lets the page answer in between
  }
  document.body.dataset.drawn = "all";
}

let drawing = Promise.resolve();
let drawnFor = `${document.body.clientWidth} ${darkScreen.matches}`;

function redraw() {
  drawing = drawing.then(async () => {
    const screen = `${document.body.clientWidth} ${darkScreen.matches}`;
    if (screen === drawnFor) return;
    drawnFor = screen;
    delete document.body.dataset.drawn;
    await viewer?.queue(() => viewer.draw());
    await drawFigures();
  });
}

startTables();
showAges();
for (const figure of figures) offerSaving(figure, () => [dataOf(figure), figure.dataset.name]);
addEventListener("click", followLink);
addEventListener("hashchange", openAddress);
addEventListener("resize", redraw);
darkScreen.addEventListener("change", redraw);
drawing = goToFan().then(drawFigures);
