"use strict";

// Whatever comes from a topology goes into the page as text nodes, and never as markup.

const TONES = {
  down: "error", frozen: "error", stuck: "error", silent: "error",
  bottleneck: "warning", failing: "warning", throttled: "note", pacing: "note",
  running: "ok", up: "ok",
};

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

const orDash = (format) => (value) =>
  (value === null || value === undefined ? "–" : format(value));
const count = orDash((value) => Math.round(value).toLocaleString("en"));
const share = orDash((value) => `${Math.round(100 * value)}%`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rate = orDash((value) => (value > 0 && value < 10 ? value.toFixed(1) : count(value)));
const brief = orDash((value) => (value < 10000 ? rate(value) : compact.format(value)));
const briefCount = orDash((value) => (value < 1e6 ? count(value) : compact.format(value)));
const duration = orDash((seconds) => {
  if (seconds < 0.001) return `${(seconds * 1e6).toFixed(0)} µs`;
  return seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(1)} s`;
});
const age = orDash((seconds) => {
  if (seconds < 120) return `${seconds.toFixed(0)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(0)} h`;
});
const badge = (state, text = state) => html("span", `badge ${tone(state)}`, text);

// A name is never cut. If it must wrap, it does so between its words.
const wordsOf = (name) => name.split(/(?<=[_.-])/);
const label = (text) =>
  html("bdi", "name", ...wordsOf(text).flatMap((word) => [word, html("wbr", "")]));

function meter(value) {
  const bar = html("i", "");
  bar.style.width = `${100 * Math.min(1, value ?? 0)}%`;
  return html("span", "meter", bar);
}
