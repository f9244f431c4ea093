"use strict";
// This file says how a run has ended, where its results are, and how to go on.

const CUT_OFF = "cut off";
const reportNonce = document.currentScript.nonce;

/** Return a link to the report, which came with the server's last answer. A page may not open files. */
function reportLink(html) {
  const page = new Blob([html.replace("<script>", `<script nonce="${reportNonce}">`)], { type: "text/html" });
  return make("a", { id: "report", className: "action", href: URL.createObjectURL(page), target: "_blank" }, "Open the report");
}

function headlineOf({ state, summary, error }) {
  if (error) return `Stopped by an error: ${error}`;
  if (state === CUT_OFF) return "The crawl no longer answers. It was killed, or the way to it has broken. All that it had committed is kept.";
  return summary.split("\n")[0];
}

function showEnding({ folder, state, summary, restart, is_in_history }, report) {
  const control = (words) => copyable(`wavecrawl control ${quoted(folder)} ${words}`);
  const again = `run the same command again${restart ? ", without --restart" : ""}`;
  const lines = (summary?.split("\n").slice(1) ?? []).map((line) => [line.slice(0, 13).trim(), line.slice(13)]);
  const rows = lines.map(([label, text]) => [label, text.startsWith(folder) ? copyable(text) : text]);
  if (!summary) rows.push(["Tables", copyable(folder)], ["Status", copyable(`wavecrawl status ${quoted(folder)}`)]);
  rows.push(["Problems", control("list")]);
  if (!["finished", "at page limit"].includes(state)) rows.push(["To resume", again]);
  else if (is_in_history) rows.push(["To crawl anew", again]);
  else if (state === "finished") rows.push(["To steer on", `${again}, with --serve`]);
  else rows.push(["To extend", `${again}, with a higher --max-pages`]);
  rows.push(["Its new page", control("page")]);
  $("ending").dataset.state = state;
  $("ending").replaceChildren(
    make("h2", {}, headlineOf(view)),
    report ? reportLink(report) : "",
    make("dl", {}, ...rows.flatMap(([label, content]) => [make("dt", {}, label), make("dd", {}, content)])));
  $("ending").hidden = false;
}

/** Resolve to all that the server has said when its socket closes. It speaks only as a run ends. */
function lastWords() {
  const socket = new WebSocket(new URL(`api/end?token=${token}`, location.href).href.replace("http", "ws"));
  const said = {};
  socket.onmessage = ({ data }) => Object.assign(said, JSON.parse(data));
  return new Promise((resolve) => (socket.onclose = () => resolve(said)));
}

async function watchForEnd() {
  let last = await lastWords();
  while (!last.view && (await ask("view")).state) {
    // Only the socket has broken, as when a laptop has slept.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    last = await lastWords();
  }
  if (!(last.view || view)) return say({ error: "The crawl does not answer." });
  view = last.view ?? { ...view, state: CUT_OFF, ended: true };
  view = { ...view, rate: { ...view.rate, pages: 0, bytes: 0 }, in_flight: [], workers: [], dashboard: null };
  document.body.classList.add("ended");
  $("question").close();
  $("said").hidden = true;
  show();
  showEnding(view, last.report);
  pageList.atEnd = last.pages;
  if (last.pages) showPagesAtEnd();
  const controls = last.pages ? "form:not(#list) :is(input, select)" : "form :is(input, select)";
  for (const control of document.querySelectorAll(controls)) control.disabled = true;
  scrollTo(0, 0);
}
