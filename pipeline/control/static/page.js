"use strict";
// This file shows the view, and connects the page's forms to the commands.

let view = null;
let series = "pages";

function showTiles({ counts, rate }) {
  const tiles = [
    ["done", number(counts.done)],
    ["waiting", number(counts.waiting - counts.running)],
    ["running", number(counts.running)],
    ["failed", number(counts.failed), counts.failed ? "bad" : ""],
    ...(counts.skipped ? [["skipped", number(counts.skipped)]] : []),
    ["left out", number(counts.left_out)],
    ["pages/s", number(rate.pages)],
    ["a second", bytes(rate.bytes)],
    [counts.to_render ? `rendered, ${number(counts.to_render)} to go` : "rendered", number(counts.rendered)],
  ];
  fill("tiles", tiles, ([name, figure, className = ""]) =>
    make("div", {}, make("b", { className }, figure), make("span", { className: "muted" }, name)));
}

function showSettings({ settings }) {
  for (const form of $("set").querySelectorAll("form.setting")) form.showValue(settings[form.elements[0].name]);
  $("follow").checked = settings.follow;
}

function trapItem({ pattern, held, evidence, examples }) {
  const release = onPress(make("button", { title: "Fetch these after all" }, "Release"), () => send("release", { pattern }));
  const about = make("small", {}, `${number(held)} held, such as ${examples[0]}: ${evidence}`);
  return make("li", {}, make("div", {}, make("code", {}, pattern), about), release);
}

function ruleItem({ action, pattern, place }) {
  const written = pattern.startsWith("/") ? pattern : `https://${pattern}`; // so that it is surely a host
  const button = (label, title, body) =>
    onPress(make("button", { title }, label), () => send("rule", { pattern: written, ...body }));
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
  if (view?.ended) return;
  const next = await ask("view");
  if (!next.state || next.ended || view?.ended) return; // `watchForEnd` shows the end
  view = next;
  show();
  renewPages(view);
}

/** Say below the form for rules what the pattern in it would match. */
async function previewRule() {
  const field = $("rule").elements.pattern;
  const pattern = field.value;
  if (!pattern.trim()) return;
  const answer = await ask("match", { pattern });
  if (field.value !== pattern || field.ariaInvalid) return;
  showNote(field.form, answer.message ?? `${field.ariaLabel} ${answer.problem ?? "cannot be tried"}`, answer.error ? "warning" : "muted");
}

onPress($("pause"), () => send($("pause").textContent.toLowerCase()));
onPress($("stop"), async () => {
  if (await confirmed("Stop this run? What it has fetched is kept, and it can be resumed.", "Stop")) await send("stop");
});

for (const form of [$("add"), $("host"), $("rule")]) {
  form.oninput = () => clearNote(form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(form));
    const name = form.getAttribute("id");
    const sent = name === "host" ? sendForHost(values.host.trim(), values.action, form) : send(name, values, form);
    const isUnchanged = () => JSON.stringify(Object.fromEntries(new FormData(form))) === JSON.stringify(values);
    if ((await sent) && isUnchanged()) {
      form.reset();
      clearNote(form);
    }
  };
}
$("rule").addEventListener("input", () => {
  clearTimeout(previewRule.timer);
  previewRule.timer = setTimeout(previewRule, 300);
});

for (const form of $("set").querySelectorAll("form.setting")) {
  editable(form, (value) => send("set", { [form.elements[0].name]: value }, form));
}
$("follow").oninput = ({ target }) => send("set", { follow: target.checked });

for (const button of $("series").children) {
  button.onclick = () => {
    series = button.dataset.name;
    for (const other of $("series").children) other.ariaPressed = other === button;
    if (view) show();
  };
}

(async function poll() {
  if (!document.hidden || !view) await refresh();
  if (!view?.ended) setTimeout(poll, 1000);
})();
watchForEnd();
