// Zooms and pans the graph, by button, key, wheel, drag and pinch.
// It starts at its actual size, so that its text is legible however large the topology is.

const MOST_SCALE = 3;
const ZOOM_STEP = 1.25;
const FAR_SCALE = 0.7; // Below this, cards show only their names.

let scale = 1;
let graphSize = [1, 1];

function setGraphSize(width, height) {
  graphSize = [width, height];
  Object.assign(byId("graph").style, { width: `${width}px`, height: `${height}px` });
  applyScale();
}

function applyScale() {
  const [width, height] = graphSize.map((length) => `${length * scale}px`);
  Object.assign(byId("canvas").style, { width, height });
  byId("graph").style.setProperty("--scale", scale);
  byId("graph").classList.toggle("far", scale < FAR_SCALE);
  byId("zoom-reset").textContent = share(scale);
}

function fittingScale() {
  const room = [byId("map").clientWidth - 1, TALLEST * innerHeight - 1];
  return Math.min(1, room[0] / graphSize[0], room[1] / graphSize[1]);
}

function middleOf(element) {
  const box = element.getBoundingClientRect();
  return [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
}

function centreOn(element) {
  const [inner, outer] = [middleOf(element), middleOf(byId("viewport"))];
  byId("viewport").scrollBy(inner[0] - outer[0], inner[1] - outer[1]);
}

// What is at that point of the window stays there.
function zoomTo(wanted, [x, y] = middleOf(byId("viewport"))) {
  const before = byId("canvas").getBoundingClientRect();
  const growth = Math.max(Math.min(0.5, fittingScale()), Math.min(MOST_SCALE, wanted)) / scale;
  scale *= growth;
  applyScale();
  const after = byId("canvas").getBoundingClientRect();
  byId("viewport").scrollBy(
    after.left + (x - before.left) * growth - x, after.top + (y - before.top) * growth - y,
  );
  if (document.activeElement.matches(".card")) centreOn(document.activeElement);
}

for (const [id, keys, wanted] of [
  ["zoom-in", "+=", () => scale * ZOOM_STEP],
  ["zoom-out", "-_", () => scale / ZOOM_STEP],
  ["zoom-reset", "0", () => 1],
  ["zoom-fit", "fF", fittingScale],
]) {
  byId(id).addEventListener("click", () => zoomTo(wanted()));
  byId("map").addEventListener("keydown", (event) => {
    const isTheBrowsers = event.ctrlKey || event.metaKey || event.altKey;
    if ([...keys].includes(event.key) && !isTheBrowsers) zoomTo(wanted());
  });
}

// A pinch on a touchpad comes as this too.
byId("viewport").addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  const notches = Math.max(-1, Math.min(1, event.deltaY / 25));
  zoomTo(scale / ZOOM_STEP ** notches, [event.clientX, event.clientY]);
}, { passive: false });

byId("viewport").addEventListener("mousemove", (event) => {
  const isOnScrollbar = event.target === byId("viewport");
  if (event.buttons !== 1 || isOnScrollbar) return;
  byId("viewport").scrollBy(-event.movementX, -event.movementY);
});

let pinch = null;
function onTouch(event) {
  if (event.touches.length !== 2) return void (pinch = null);
  if (event.cancelable) event.preventDefault();
  const [one, other] = event.touches;
  const span = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  pinch ??= { span, scale };
  const middle = [(one.clientX + other.clientX) / 2, (one.clientY + other.clientY) / 2];
  zoomTo((pinch.scale * span) / pinch.span, middle);
}
for (const name of ["touchstart", "touchmove", "touchend", "touchcancel"]) {
  byId("viewport").addEventListener(name, onTouch, { passive: false });
}
