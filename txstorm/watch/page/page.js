
// Whatever comes from a topology goes into the page as text nodes, and never as markup.

const POLL_MS = 1000;
const CARD = { width: 172, height: 104 };
const LEAST_SCALE = 0.6;
const TREND_LENGTH = 40;
const TONES = {
  down: "error", frozen: "error", stuck: "error", silent: "error",
  bottleneck: "warning", failing: "warning", throttled: "note", pacing: "note",
  running: "ok", up: "ok",
};

const trends = new Map();
let shown = null;
let focused = null;

const byId = (id) => document.getElementById(id);
const tone = (state) => TONES[state] ?? "quiet";

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== null));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Leaves alone what has not changed, so that a stack can be selected and copied.
function fill(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.matches("li") && old.className === child.className) fill(old, [...child.children]);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

const orDash = (format) => (value) => (value === null ? "–" : format(value));
const count = orDash((value) => Math.round(value).toLocaleString("en"));
const share = orDash((value) => `${Math.round(100 * value)}%`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rate = orDash((value) => (value > 0 && value < 10 ? value.toFixed(1) : count(value)));
const brief = orDash((value) => (value < 10000 ? rate(value) : compact.format(value)));
const duration = orDash((seconds) => {
  if (seconds < 0.001) return `${(seconds * 1e6).toFixed(0)} µs`;
  return seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(1)} s`;
});
const age = orDash((seconds) => {
  if (seconds < 120) return `${seconds.toFixed(0)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(0)} h`;
});
const flow = (part) => (part.kind === "spout" ? part.emitted : part.received);
const pending = (part) =>
  count(part.pending) + (part.window === null ? "" : ` / ${count(part.window)}`);
const badge = (state, text = state) => html("span", `badge ${tone(state)}`, text);

function label(text) {
  const element = html("bdi", "name", text);
  element.title = text;
  return element;
}

function meter(value) {
  const bar = html("i", "");
  bar.style.width = `${100 * Math.min(1, value ?? 0)}%`;
  return html("span", "meter", bar);
}

function trend(values) {
  const top = 1.15 * Math.max(...values) || 1;
  const step = 60 / Math.max(1, values.length - 1);
  const points = values.map((value, index) => `${index * step},${19 - (18 * value) / top}`);
  return svg("svg", { class: "trend", viewBox: "0 0 60 20" }, svg("polyline", { points }));
}

function card(part, x, y) {
  const isSpout = part.kind === "spout";
  const gauge = (name, value, text) => html("div", "gauge", name, meter(value), html("b", "", text));
  const element = html(
    "div", `card ${tone(part.state)}`,
    html("div", "top", label(part.name), html("span", "tasks", `×${part.tasks}`)),
    html("div", "flow", html("span", "", html("b", "", brief(flow(part))), " /s"),
      trend(trends.get(part.name) ?? [])),
    gauge("busy", part.busy, share(part.busy)),
    isSpout
      ? gauge("pending", part.pending / (part.window || 1), brief(part.pending).replace(/\.0$/, ""))
      : gauge("queue", part.fill, brief(part.queued).replace(/\.0$/, "")),
    part.state === "running" ? null : badge(part.state),
  );
  Object.assign(element.style, {
    left: `${x - CARD.width / 2}px`, top: `${y - CARD.height / 2}px`,
    width: `${CARD.width}px`, height: `${CARD.height}px`,
  });
  return element;
}

// Several streams between two components are drawn as one edge.
function joinEdges(edges) {
  const joined = new Map();
  for (const edge of edges) {
    const key = JSON.stringify([edge.source, edge.target]);
    const sum = joined.get(key) ?? { ...edge, rate: null, streams: [] };
    if (edge.rate !== null) sum.rate += edge.rate;
    sum.streams.push(`${edge.stream} (${edge.grouping}): ${rate(edge.rate)}/s`);
    joined.set(key, sum);
  }
  return [...joined.values()];
}

// Returns the path's data, and where its label goes. `at` turns along and across into x and y.
function curve(path, at, halfAlong, halfAcross) {
  const first = path[0];
  if (path.length === 1) {
    const [along, across] = [first.along + halfAlong, first.across - halfAcross];
    const points = [
      at(along, across + 20), at(along + 34, across + 20),
      at(along + 6, across - 34), at(along - 12, across - 2),
    ];
    return [`M${points[0]}C${points.slice(1).join(" ")}`, null];
  }
  const way = Math.sign(path[1].along - first.along);
  const across = (slot) => slot.across + (way < 0 && slot.name !== undefined ? 32 : 0);
  let data = `M${at(first.along + way * halfAlong, across(first))}`;
  let middle;
  path.slice(1).forEach((to, index) => {
    const from = path[index];
    const between = (from.along + to.along) / 2;
    const end = to.along - way * (halfAlong + 2);
    data += `C${at(between, across(from))} ${at(between, across(to))} ${at(end, across(to))}`;
    if (to.name === undefined) data += `L${at(to.along + way * halfAlong, across(to))}`;
    middle = at(between - way * 3, (across(from) + across(to)) / 2);
  });
  return [data, middle];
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

// Left to right if that fits, and otherwise in whichever direction is narrower.
function arrange(ranks, room) {
  const sideways = () => placeSlots(ranks, CARD.width, CARD.height, 72);
  const downwards = () => placeSlots(ranks, CARD.height, CARD.width, 52);
  const wide = sideways().along;
  const isSideways = wide * 0.75 <= room || wide <= downwards().across;
  const { along, across } = isSideways ? sideways() : downwards();
  return isSideways ? [true, along, across] : [false, across, along];
}

function drawGraph(view) {
  const parts = new Map(view.components.map((part) => [part.name, part]));
  const edges = joinEdges(view.edges);
  const { ranks, paths } = rankGraph([...parts.keys()], edges);
  const room = byId("viewport").clientWidth;
  const [isSideways, width, height] = arrange(ranks, room);
  const at = (along, across) => (isSideways ? [along, across] : [across, along]);
  const halves = at(CARD.width / 2, CARD.height / 2);
  const lines = svg("svg", { width, height }, arrowheads());
  const labels = [];
  edges.forEach((edge, index) => {
    const [d, middle] = curve(paths[index], at, ...halves);
    const kind = edge.is_full ? "full" : "open";
    lines.append(svg(
      "path",
      { d, class: `edge ${kind} ${edge.rate ? "" : "still"}`, "marker-end": `url(#${kind})`,
        "stroke-width": 1.25 + Math.log10(1 + edge.rate) / 2.5 },
      svg("title", {}, edge.streams.join("\n")),
    ));
    if (middle && edge.rate) {
      labels.push(svg("text", { x: middle[0], y: middle[1] }, `${brief(edge.rate)}/s`));
    }
  });
  lines.append(...labels);
  const cards = ranks.flat().filter((slot) => slot.name !== undefined)
    .map((slot) => card(parts.get(slot.name), ...at(slot.along, slot.across)));
  Object.assign(byId("graph").style, {
    width: `${width}px`, height: `${height}px`,
    zoom: Math.max(LEAST_SCALE, Math.min(1, (room - 1) / width, innerHeight * 0.7 / height)),
  });
  fill(byId("graph"), [lines, ...cards]);
  focusOnTrouble();
}

// A large graph scrolls. It moves only when the trouble does, so as not to fight the reader.
function focusOnTrouble() {
  const card = [".card.error", ".card.warning", ".card"]
    .map((selector) => document.querySelector(selector))
    .find(Boolean);
  const name = card.querySelector(".name").textContent;
  if (name === focused) return;
  focused = name;
  const [inner, outer] = [card, byId("viewport")].map((each) => each.getBoundingClientRect());
  byId("viewport").scrollBy(
    (inner.left + inner.right - outer.left - outer.right) / 2,
    (inner.top + inner.bottom - outer.top - outer.bottom) / 2,
  );
}

function finding({ level, title, detail, stack }) {
  return html(
    "li", level, html("strong", "", title), html("p", "", detail),
    stack.length ? html("pre", "", stack.join("\n")) : null,
  );
}

function componentRow(part) {
  const kind = { reactor: "async ", jvm: "Java " }[part.runs_on] ?? "";
  const figures = [
    count(part.tasks), rate(part.received), rate(part.emitted), rate(part.acked), rate(part.failed),
    duration(part.latency), share(part.busy), share(part.throttled), count(part.queued),
    pending(part),
  ];
  return html(
    "tr", "",
    html("td", "text", label(part.name), html("small", "", kind + part.kind)),
    html("td", "text", badge(part.state)),
    ...figures.map((text) => html("td", /^(–|0%?)$/.test(text) ? "nil" : "", text)),
  );
}

function linkRow(link) {
  const failure = `Last failed ${age(link.failed_seconds_ago)} ago: ${link.last_failure}`;
  return html(
    "div", `link ${tone(link.state)}`,
    html("span", "", `→ ${link.peer}`),
    html("span", "", `${link.state}, ${count(link.queued)} queued`),
    link.last_failure === null ? null : html("small", "", failure),
  );
}

function workerPanel(worker) {
  const isUp = worker.state === "up";
  const facts = isUp
    ? [`pid ${worker.pid}`, `up ${age(worker.uptime)}`, `${share(worker.cpu)} CPU`]
    : [worker.detail];
  if (worker.restarts) facts.push(`${worker.restarts} restart${worker.restarts > 1 ? "s" : ""}`);
  return html(
    "article", "panel",
    html("h2", "", label(worker.address), badge(isUp ? worker.detail : worker.state)),
    html("p", "facts", facts.join(" · ")),
    html("p", "chips", ...worker.components.map(label)),
    ...worker.links.map(linkRow),
  );
}

function announce(level, text) {
  const headline = byId("headline");
  headline.className = level;
  if (headline.textContent !== text) headline.textContent = text;
  document.body.classList.toggle("stale", level === "ended");
}

function show(view) {
  announce(view.level, view.headline);
  if (!view.workers.length) return;
  shown = view;
  for (const part of view.components) {
    const earlier = trends.get(part.name) ?? [];
    if (view.level !== "waiting") {
      trends.set(part.name, [...earlier, flow(part) ?? 0].slice(-TREND_LENGTH));
    }
  }
  document.querySelector("main").hidden = false;
  document.title = `${view.topology} · txstorm`;
  byId("topology").textContent = view.topology;
  for (const panel of document.querySelectorAll("main > .panel")) {
    panel.hidden = !view.components.length;
  }
  if (view.components.length) drawGraph(view);
  fill(byId("findings"), view.findings.map(finding));
  fill(byId("components"), view.components.map(componentRow));
  fill(byId("workers"), view.workers.map(workerPanel));
}

async function refresh() {
  const view = await fetch("view", { signal: AbortSignal.timeout(5000) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(refresh, POLL_MS);
  if (view) show(view);
  else if (byId("headline").className !== "ended") {
    announce("ended", "No answer: the run has ended, or is out of reach");
  }
}

addEventListener("resize", () => shown?.components.length && drawGraph(shown));
refresh();
