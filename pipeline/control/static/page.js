"use strict";
// Crawled text enters the page only as text nodes and as the properties of elements.

const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);
let view = null;
let series = "pages";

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

async function call(name, body) {
  const reply = await fetch(`api/${name}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });
  return reply.json();
}

/** Resolves to whether it was carried out. A field that was refused is marked in `form`. */
async function send(name, body = {}, form = null) {
  const answer = await call(name, body).catch(() => ({ error: "The crawl does not answer." }));
  for (const field of form?.elements ?? []) {
    field.ariaInvalid = field.name && field.name === answer.field ? "true" : null;
  }
  const said = $("said");
  Object.assign(said, { textContent: answer.error ?? answer.message, hidden: false });
  said.classList.toggle("bad", "error" in answer);
  clearTimeout(said.timer);
  said.timer = setTimeout(() => (said.hidden = true), 8000);
  await refresh();
  return !answer.error;
}

/** For what cannot be undone: the first click asks, and a second within 3 s acts. */
function twice(button, act) {
  const label = button.textContent;
  const ask = (asking) => {
    button.classList.toggle("sure", asking);
    button.textContent = asking ? "Sure?" : label;
  };
  button.onclick = () => {
    const isSure = button.classList.contains("sure");
    ask(!isSure);
    clearTimeout(button.timer);
    if (isSure) act();
    else button.timer = setTimeout(() => ask(false), 3000);
  };
  return button;
}

function showTiles({ counts, rate, totals }) {
  const tiles = [
    ["done", number(counts.done)],
    ["waiting", number(counts.waiting)],
    ["failed", number(counts.failed), counts.failed ? "bad" : ""],
    ["left out", number(counts.left_out)],
    ["pages/s", number(rate.pages)],
    ["a second", bytes(rate.bytes)],
    [counts.to_render ? `rendered, ${number(counts.to_render)} to go` : "rendered", number(totals.renders)],
  ];
  fill("tiles", tiles, ([name, figure, className = ""]) =>
    make("div", {}, make("b", { className }, figure), make("span", { className: "muted" }, name)));
}

function hostRow(host) {
  const delay = make("input", { ariaLabel: `Delay of ${host}`, inputMode: "decimal" });
  delay.onchange = () => send("host", { host, delay: delay.value }).then(() => delay.blur());
  const toggle = make("button", {});
  toggle.onclick = () => send("host", { host, action: toggle.textContent.toLowerCase() });
  const purge = twice(make("button", {}, "Purge"), () => send("host", { host, action: "purge" }));
  const numbers = [0, 1, 2, 3].map(() => cell(""));
  const cells = [longCell(host), cell("", ""), ...numbers, cell(delay), make("td", {}, toggle, purge)];
  return make("tr", { host, delay, toggle, purge }, ...cells);
}

/** Rows keep their places while the pointer or the focus is among them. */
function showHosts({ hosts, host_count }) {
  const body = $("hosts");
  const isInUse = body.matches(":hover, :has(input:focus)");
  const rows = new Map([...body.rows].map((row) => [row.host, row]));
  const wanted = hosts.map((host) => {
    const row = rows.get(host.host) ?? hostRow(host.host);
    const mean = host.mean_seconds === null ? "" : duration(host.mean_seconds);
    [host.state, number(host.waiting), number(host.done), number(host.left_out), mean]
      .forEach((text, n) => (row.cells[n + 1].textContent = text));
    row.cells[1].className = /scope/.test(host.state) ? "muted" : "warning";
    row.toggle.textContent = /^(in scope|waits)/.test(host.state) ? "Disable" : "Allow";
    row.purge.style.visibility = host.waiting ? "visible" : "hidden";
    row.delay.placeholder = host.delay;
    if (document.activeElement !== row.delay) row.delay.value = host.own_delay ?? "";
    return row;
  });
  if (isInUse) body.append(...wanted.filter((row) => !row.isConnected));
  else if (wanted.length !== rows.size || wanted.some((row, n) => row !== body.rows[n])) {
    body.replaceChildren(...wanted);
  }
  $("host-count").textContent = `${number(host_count)} crawled or waiting`;
}

function showSettings({ settings }) {
  for (const [name, value] of Object.entries(settings)) {
    const field = $("set").elements[name];
    if (field.type === "checkbox") field.checked = value;
    else if (!field.isEdited) field.value = value ?? "";
  }
}

function trapItem({ pattern, held, evidence, examples }) {
  const release = make("button", { title: "Fetch these after all", onclick: () => send("release", { pattern }) }, "Release");
  const about = make("small", {}, `${number(held)} held, such as ${examples[0]}: ${evidence}`);
  return make("li", {}, make("div", {}, make("code", {}, pattern), about), release);
}

function ruleItem({ action, pattern, place }) {
  const button = (label, title, body) =>
    make("button", { title, onclick: () => send("rule", { pattern, ...body }) }, label);
  return make("li", {},
    make("b", { className: action === "deny" ? "bad" : "" }, action),
    make("code", {}, pattern),
    place ? button("↑", "Move up", { action, at: place }) : "",
    button("Remove", "Remove this rule", { action: "remove" }));
}

function showLists() {
  const line = (time, ...rest) => make("li", {}, make("time", {}, clock(time)), ...rest);
  fill("traps", view.traps, trapItem);
  fill("rules", view.rules.map((rule, place) => ({ ...rule, place })), ruleItem);
  fill("steps", view.steps, ({ step, count, seconds }) =>
    make("tr", {}, cell(step, ""), cell(number(count)),
      ...[seconds / count, seconds].map((each) => cell(count ? duration(each) : ""))));
  fill("workers", view.workers, ({ address, sites, tasks, requests, renders, has_browser }) =>
    make("tr", {}, longCell(address.replace(/^\w+:\/\//, "")),
      ...[sites, tasks, requests].map((n) => cell(number(n))), cell(has_browser ? renders : "no browser")));
  fill("in-flight", view.in_flight, ({ step, url, seconds }) =>
    make("tr", {}, cell(step, "muted"), longCell(url.replace(/^\w+:\/\//, "")), cell(duration(seconds))));
  fill("errors", view.errors, ({ time, url, error }) =>
    line(time, make("span", {}, url), make("span", { className: "bad" }, error)));
  fill("events", view.events, ({ time, text, warning }) =>
    line(time, make("span", { className: warning ? "warning" : "" }, text)));
  fill("screenshots", view.screenshots, ({ id, url, title }) =>
    make("a", { href: url, title: url, target: "_blank", rel: "noreferrer" },
      make("img", { src: `api/screenshots/${id}?token=${token}`, alt: "" }), title ?? url));
}

function show() {
  const name = view.folder.split("/").at(-1);
  document.title = `${name}: ${view.state}`;
  Object.assign($("name"), { textContent: name, title: view.folder });
  $("state").textContent = $("state").dataset.state = view.state;
  $("clock").textContent = duration(Math.round(view.seconds) || 1);
  $("pause").textContent = view.state === "paused" ? "Resume" : "Pause";
  Object.assign($("dashboard"), { href: view.dashboard, hidden: !view.dashboard });
  drawChart($("chart"), view.rates, series, series === "bytes" ? bytes : number);
  for (const part of [showTiles, showHosts, showSettings, showLists]) part(view);
}

async function refresh() {
  const next = await call("view").catch(() => ({}));
  const hasEnded = !next.state;
  if (hasEnded) $("state").textContent = document.title = "no longer running";
  else show((view = next));
  document.body.classList.toggle("ended", hasEnded);
  for (const control of document.querySelectorAll("header button, form button, td button, li button")) {
    control.disabled = hasEnded;
  }
}

$("pause").onclick = () => send($("pause").textContent.toLowerCase());
twice($("stop"), () => send("stop"));

for (const form of [$("add"), $("host"), $("rule")]) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const name = form.getAttribute("id");
    if (await send(name, Object.fromEntries(new FormData(form)), form)) form.reset();
  };
}

$("set").oninput = ({ target }) => {
  if (target.type === "checkbox") send("set", { follow: target.checked });
  else target.isEdited = true;
};
$("set").onsubmit = async (event) => {
  event.preventDefault();
  const edited = [...event.target.elements].filter((field) => field.isEdited);
  const values = Object.fromEntries(edited.map((field) => [field.name, field.value]));
  if (edited.length && (await send("set", values, event.target))) {
    for (const field of edited) field.isEdited = false;
  }
};

for (const button of $("series").children) {
  button.onclick = () => {
    series = button.dataset.name;
    for (const other of $("series").children) other.ariaPressed = other === button;
    if (view) show();
  };
}

(async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, 1000);
})();
