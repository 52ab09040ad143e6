// The graph. It is laid out once for each shape and window, and then only its figures change, so
// that a card keeps the keyboard's focus.

const TREND_LENGTH = 40;
const TALLEST = 0.72; // Of the window, as in the style of #viewport.

const trends = new Map();
let drawing = null;
let troubled = null;

const flow = (part) => (part.kind === "spout" ? part.emitted : part.received);

function noteTrends(view) {
  for (const part of view.components) {
    const earlier = trends.get(part.name) ?? [];
    trends.set(part.name, [...earlier, flow(part) ?? 0].slice(-TREND_LENGTH));
  }
}

function trend(values) {
  const top = 1.15 * Math.max(...values) || 1;
  const step = 60 / Math.max(1, values.length - 1);
  const points = values.map((value, index) => `${index * step},${19 - (18 * value) / top}`);
  return svg("svg", { class: "trend", viewBox: "0 0 60 20" }, svg("polyline", { points }));
}

const gauge = (name, value, text) => html("div", "gauge", name, meter(value), html("b", "", text));
const line = (name, value) =>
  html("div", "gauge", name, html("i", ""), html("b", "", briefCount(value)));

// What has yet to be done: a source's input, a spout's tuples in flight, or a bolt's queue.
function backlog(part) {
  if (part.progress !== null) return gauge("read", part.progress, `${Math.floor(100 * part.progress)}%`);
  if (part.role === "source") return line("lag", part.lag);
  if (part.kind === "bolt") return gauge("queue", part.fill, briefCount(part.queued));
  return gauge("pending", part.pending / (part.window || 1), briefCount(part.pending));
}

function liveFigures(part) {
  return [
    html("div", "flow", html("span", "", html("b", "", brief(flow(part))), " /s"),
      trend(trends.get(part.name) ?? [])),
    gauge("busy", part.busy, share(part.busy)),
    backlog(part),
  ];
}

function finalFigures(part) {
  const { kind, role, totals } = part;
  const main = kind === "spout" ? "emitted" : "executed";
  return [
    html("div", "flow", html("span", "", html("b", "", briefCount(totals[main])), ` ${main}`)),
    ...(role === "source" ? [backlog(part)] : ["acked", "failed"].map((name) => line(name, totals[name]))),
  ];
}

function fillCard(box, part, hasEnded) {
  const { failed, exceptions } = part.totals;
  const trouble = part.kind === "bolt" && failed ? `${briefCount(failed)} failed`
    : exceptions ? `${briefCount(exceptions)} raised` : null;
  for (const name of ["ok", "note", "warning", "error", "quiet"]) {
    box.classList.toggle(name, name === tone(part.state));
  }
  fill(box, [
    html("div", "top", label(part.name), html("span", "tasks", `×${part.tasks}`)),
    ...(hasEnded ? finalFigures(part) : liveFigures(part)),
    ...(part.role === "stateful" ? [line("keys", part.keys)] : []),
    html("div", "badges",
      ["running", "ended"].includes(part.state) ? null : badge(part.state),
      trouble && badge("failing", trouble)),
  ]);
}

// Several streams between two components are drawn as one edge.
function joinEdges(edges) {
  const joined = new Map();
  for (const edge of edges) {
    const key = JSON.stringify([edge.source, edge.target]);
    if (!joined.has(key)) joined.set(key, { ...edge, streams: [] });
    joined.get(key).streams.push(edge);
  }
  return [...joined.values()];
}

function fillLabel(box, { streams }, hasEnded) {
  fill(box, streams.map(({ stream, rate, total }) => html(
    "div", "",
    stream === "default" && streams.length === 1 ? null : label(stream),
    html("span", "rate", hasEnded ? briefCount(total) : rate === null ? "–" : `${brief(rate)}/s`),
  )));
}

// The data of an edge's path. `at` turns along and across into x and y.
function curve(path, at) {
  const [first, last] = [path[0], path.at(-1)];
  const way = Math.sign(path[1].along - first.along);
  if (last.name === undefined) { // It leads back to its own source, round its label.
    const start = first.along + first.length / 2;
    const [out, back] = [-1, 1].map((side) => first.across + side * 16);
    return `M${at(start, out)}Q${at(last.along, last.across - 24)} ${at(last.along, last.across)}`
      + `Q${at(last.along, last.across + 24)} ${at(start + 2, back)}`;
  }
  const across = (slot) => slot.across + (way < 0 && slot.name !== undefined ? 32 : 0);
  let data = `M${at(first.along + (way * first.length) / 2, across(first))}`;
  path.slice(1).forEach((to, index) => {
    const from = path[index];
    const start = from.along + (way * from.depth) / 2;
    const end = to.along - way * (to.depth / 2 + (to === last ? 9 : 0));
    const between = (start + end) / 2;
    data += `L${at(start, across(from))}C${at(between, across(from))} ${at(between, across(to))}`
      + ` ${at(end, across(to))}`;
  });
  return `${data}L${at(last.along - way * (last.length / 2 + 1), across(last))}`;
}

function arrowheads() {
  const marker = (id) => svg(
    "marker",
    { id, class: id, viewBox: "0 0 10 10", refX: 8, refY: 5, markerWidth: 9, markerHeight: 9,
      markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0,0L10,5L0,10z" }),
  );
  return svg("defs", {}, marker("open"), marker("full"));
}

// Left to right if that fits, and otherwise in whichever direction needs less scrolling.
function arrange(ranks, sizes) {
  const room = [byId("viewport").clientWidth, TALLEST * innerHeight];
  const place = (isSideways) => {
    const at = (along, across) => (isSideways ? [along, across] : [across, along]);
    const { along, across } = placeSlots(ranks, (box) => at(...sizes.get(box)));
    const size = at(along, across);
    return { at, size, excess: Math.max(1, size[0] / room[0], size[1] / room[1]) };
  };
  return place(place(true).excess <= place(false).excess);
}

// Cards and labels take the size that their text needs, so the browser measures them first.
function layOut(parts, edges, hasEnded) {
  const cards = parts.map((part) => ({ name: part.name, box: html("div", "card") }));
  const links = edges.map((edge) =>
    ({ ...edge, box: html("div", "streams"), line: svg("path", { class: "edge" }) }));
  cards.forEach(({ box }, index) => fillCard(box, parts[index], hasEnded));
  links.forEach((link) => fillLabel(link.box, link, hasEnded));
  const boxes = [...links, ...cards].map((each) => each.box);
  const lines = svg("svg", { "aria-hidden": true }, arrowheads(), ...links.map((link) => link.line));
  byId("graph").className = "";
  byId("graph").replaceChildren(lines, ...boxes);
  const sizes = new Map(boxes.map((box) => [box, [box.offsetWidth + 1, box.offsetHeight]]));

  const { ranks, paths } = rankGraph(cards, links);
  const { at, size } = arrange(ranks, sizes);
  for (const slot of ranks.flat().filter((each) => each.box)) {
    const [[x, y], [width, height]] = [at(slot.along, slot.across), sizes.get(slot.box)];
    Object.assign(slot.box.style, {
      left: `${x - width / 2}px`, top: `${y - height / 2}px`,
      width: `${width}px`, height: `${height}px`,
    });
  }
  links.forEach((link, index) => link.line.setAttribute("d", curve(paths[index], at)));
  for (const { name, box } of cards) {
    const own = links.filter((link) => link.source === name || link.target === name);
    const trace = (isOn) => () => {
      for (const one of own.flatMap((link) => [link.line, link.box])) {
        one.classList.toggle("traced", isOn);
      }
    };
    const longestWord = Math.max(...wordsOf(name).map((word) => word.length));
    box.style.setProperty("--largest", `${Math.min(32, 1.35 * sizes.get(box)[0] / longestWord)}px`);
    Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: name });
    Object.assign(box, { onfocus: trace(true), onblur: trace(false) });
  }
  setGraphSize(...size);
  troubled = null;
  return { cards, links };
}

function drawGraph(view) {
  const edges = joinEdges(view.edges);
  const hasEnded = view.level === "ended";
  const shape = JSON.stringify([
    innerWidth,
    view.components.map((part) => part.name),
    view.edges.map((edge) => [edge.source, edge.target, edge.stream]),
  ]);
  if (drawing?.shape !== shape) drawing = { shape, ...layOut(view.components, edges, hasEnded) };
  drawing.cards.forEach(({ box }, index) => fillCard(box, view.components[index], hasEnded));
  drawing.links.forEach(({ box, line }, index) => {
    const edge = edges[index];
    const sum = (name) => edge.streams.reduce((total, stream) => total + stream[name], 0);
    fillLabel(box, edge, hasEnded);
    line.classList.toggle("full", edge.is_full);
    line.classList.toggle("still", !sum(hasEnded ? "total" : "rate"));
    line.setAttribute("marker-end", `url(#${edge.is_full ? "full" : "open"})`);
    line.setAttribute("stroke-width", 1.25 + Math.log10(1 + sum("rate")) / 2.5);
  });
  scrollToTrouble();
}

// A large graph scrolls. It moves only when the trouble does, so as not to fight the reader.
function scrollToTrouble() {
  const first = troubled ? [] : [".card"];
  const card = [".card.error", ".card.warning", ...first]
    .map((selector) => document.querySelector(selector))
    .find(Boolean);
  if (!card || card === troubled) return;
  troubled = card;
  if (!byId("viewport").contains(document.activeElement)) centreOn(card);
}
