"use strict";
// This file formats figures and makes elements. Crawled text enters the page only as text nodes
// and as the properties of elements.

const $ = (id) => document.getElementById(id);

const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 100 ? 1 : 0 });
const clock = (time) => new Date(time * 1000).toLocaleTimeString();

function bytes(n) {
  const unit = Math.max(0, Math.min(4, Math.floor(Math.log10(n || 1) / 3)));
  return `${number(n / 1000 ** unit)} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

function duration(seconds) {
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 60) return `${number(seconds)} s`;
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  return hours ? `${hours} h ${minutes % 60} min` : `${minutes} min ${Math.floor(seconds % 60)} s`;
}

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const cell = (text, className = "n") => make("td", { className }, text);
const longCell = (text) => make("td", { className: "long", title: text }, text);

/** Fill a list unless it has not changed, so that a selection or a click in it survives. */
function fill(id, items, build) {
  const list = $(id);
  const before = list.made ?? new Map();
  const keys = items.map((item) => JSON.stringify(item));
  if (keys.join() === [...before.keys()].join()) return;
  list.made = new Map(keys.map((key, n) => [key, before.get(key) ?? build(items[n])]));
  list.replaceChildren(...list.made.values());
}

/** Return a word as a shell needs it. */
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Return a path or a command, with a button that copies it. */
function copyable(text) {
  const button = make("button", { className: "copy", type: "button" }, "Copy");
  button.onclick = () => navigator.clipboard.writeText(text).then(() => (button.textContent = "Copied"));
  return make("span", {}, make("code", {}, text), button);
}
