// This file builds elements. Crawled text enters the page only as text nodes and as the values of
// properties, and never as markup.

const $ = (id) => document.getElementById(id);
const NUMBERS = new Intl.NumberFormat("en");
const number = (count) => NUMBERS.format(count);
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const isWeb = (text) => /^https?:\/\/\S+$/.test(text);
const wordsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const labelOf = (columnName) => columnName.replaceAll("_", " ");

/** Return "3 pages", or "3 of 10 pages" if the report holds or shows only a part of them. */
function share(count, total, noun) {
  return count < total ? `${number(count)} of ${plural(total, noun)}` : plural(count, noun);
}

/** Return a new HTML element. Children that are null, false or empty are left out. */
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Return a new SVG element. */
function draw(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

const muted = (...children) => make("p", { className: "muted" }, ...children);

/** Return a link that opens the live site in a new tab, or plain text unless the URL is HTTP(S). */
function outward(url, text = url) {
  return isWeb(url) ? make("a", { href: url, target: "_blank", rel: "noreferrer", className: "outward" }, text) : text;
}

/** Return a URL with its escapes decoded, as a person would type it. */
function readable(url) {
  try {
    return url.includes("%") ? decodeURI(url) : url;
  } catch {
    return url;
  }
}

/** Return a value from a table as the text that a reader sees. */
function textOf(value) {
  if (value === null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value === "number" && !Number.isInteger(value)) {
    return String(Number(Math.abs(value) < 1 ? value.toPrecision(3) : value.toFixed(2)));
  }
  return String(value);
}

/** Return a map from each key to the items that have it, in the order of their first items. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
