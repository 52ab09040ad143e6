// Draws each view, and asks for the next.

const RETRY_MS = 1000;

let shown = null;

function finding({ level, title, detail, error, stack }) {
  return html(
    "li", level, html("strong", "", title), html("p", "", detail),
    error === null ? null : html("pre", "exception", error),
    stack.length ? html("pre", "stack", stack.join("\n")) : null,
  );
}

const figure = (text) => html("td", /^(–|0%?)$/.test(text) ? "nil" : "", text);

function nameCell(part) {
  const kind = { reactor: "async ", jvm: "Java " }[part.runs_on] ?? "";
  const role = part.role === "stateful" ? "stateful bolt" : part.role ?? part.kind;
  return html("td", "text", label(part.name), " ", html("small", "", kind + role));
}

function componentRow(part) {
  const pending = count(part.pending) + (part.window === null ? "" : ` / ${count(part.window)}`);
  const figures = [
    count(part.tasks), rate(part.received), rate(part.emitted), rate(part.acked), rate(part.failed),
    duration(part.latency), share(part.busy), share(part.throttled), count(part.queued), pending,
  ];
  return html("tr", "", nameCell(part), html("td", "text", badge(part.state)), ...figures.map(figure));
}

const heading = (name) => html("th", "", name[0].toUpperCase() + name.slice(1).replace("_", " "));

function showState({ checkpoint, components, state }) {
  const aligned = (cell, index) => {
    cell.classList.toggle("text", state.prose.includes(state.headings[index]));
    return cell;
  };
  const row = ([name, ...cells]) => html(
    "tr", "", nameCell(components.find((part) => part.name === name)),
    ...cells.map((cell) => figure(cell || "–")).map(aligned),
  );
  byId("checkpoints").hidden = !checkpoint;
  byId("checkpoint").textContent = checkpoint?.text ?? "";
  fill(byId("state-names"), [html("th", "text", "Name"), ...state.headings.map(heading).map(aligned)]);
  fill(byId("state"), state.rows.map(row));
}

function showTotals({ components, total_names: names }) {
  const row = (part) =>
    html("tr", "", nameCell(part), ...names.map((name) => figure(count(part.totals[name]))));
  fill(byId("total-names"), [html("th", "text", "Name"), ...names.map(heading)]);
  fill(byId("totals"), components.map(row));
}

function streamRow(edge) {
  return html(
    "tr", "",
    ...[edge.source, edge.stream, edge.target].map((name) => html("td", "text", label(name))),
    html("td", "text", edge.grouping), figure(rate(edge.rate)), figure(count(edge.total)),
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

function announce(className, text, aside = "") {
  const headline = byId("headline");
  headline.className = className;
  if (headline.textContent !== text) headline.textContent = text;
  if (byId("aside").textContent !== aside) byId("aside").textContent = aside;
}

function announceEnding({ status, time }, headline) {
  const when = new Date(1000 * time).toLocaleString();
  if (status === null) return announce("error", headline);
  const className = { 0: "ok", 1: "error" }[status] ?? "warning";
  announce(className, headline, `It ended at ${when}, with status ${status}.`);
}

function announceSilence() {
  announce(
    "quiet", "No answer: the run has ended, or is out of reach",
    "These figures are old. In a terminal, txstorm top shows how a run ended.",
  );
  document.body.classList.add("stale");
}

function show(view) {
  document.body.classList.remove("stale");
  if (view.ending) announceEnding(view.ending, view.headline);
  else announce(view.level, view.headline);
  if (!view.workers.length) return;
  shown = view;
  if (view.level !== "waiting") noteTrends(view);
  document.querySelector("main").hidden = false;
  document.title = `${view.topology} · txstorm`;
  byId("topology").textContent = view.topology;
  for (const panel of document.querySelectorAll("main > .panel")) {
    panel.hidden = !view.components.length || (panel.id === "rates" && view.level === "ended");
  }
  const isNote = (each) => each.level === "note";
  fill(byId("findings"), view.findings.filter((each) => !isNote(each)).map(finding));
  fill(byId("notes"), view.findings.filter(isNote).map(finding));
  if (view.components.length) drawGraph(view);
  fill(byId("components"), view.components.map(componentRow));
  showState(view);
  showTotals(view);
  fill(byId("streams"), view.edges.map(streamRow));
  fill(byId("workers"), view.workers.map(workerPanel));
}

// The server holds each request until it has the next view.
async function follow() {
  let isHeard = true;
  while (true) {
    const view = await fetch("next", { signal: AbortSignal.timeout(8000) })
      .then((response) => response.json())
      .catch(() => null);
    if (view?.ending) await keep(view);
    else if (!view && isHeard && shown) await keep(shown);
    isHeard = view !== null;
    if (view) show(view);
    else announceSilence();
    if (view?.ending) return;
    if (!view) await pause(RETRY_MS);
  }
}

async function start() {
  const view = JSON.parse(byId("view").textContent);
  show(view);
  if (IS_A_COPY && view.ending) return;
  if (IS_A_COPY) announceSilence();
  else await startKeeping(view);
  follow();
}

addEventListener("resize", () => shown?.components.length && drawGraph(shown));
start();
