"use strict";
// This file shows the list of all pages by outcome, which the server reads from the crawl folder.

const OUTCOME_NAMES = { "4xx": "4xx", render_failed: "render failed", left_out: "left out" };
const PROBLEMS = ["failed", "4xx", "render_failed"];
const LISTED_AT_ONCE = 100;
/** The list renews itself in at most this share of the time, since the crawl's process reads it. */
const LISTING_SHARE = 0.05;

const pageList = { start: 0, requests: 0, counts: null, nextRenewal: 0, atEnd: null };

function pageItem({ key, outcome, reason }) {
  const path = make("pre", { hidden: true });
  const why = onPress(make("button", {}, "Why"), async () => {
    if (path.hidden) {
      const { message, error } = await ask(`why?${new URLSearchParams({ url: key })}`);
      path.textContent = message ?? error;
    }
    path.hidden = !path.hidden;
  });
  const retry = onPress(make("button", {}, "Retry"), () => send("retry", { url: key }).then(loadPages));
  const isProblem = PROBLEMS.includes(outcome);
  return make("li", {},
    make("b", { className: isProblem ? `bad ${outcome}` : "muted" }, OUTCOME_NAMES[outcome] ?? outcome),
    make("div", {}, key, make("small", {}, reason)),
    why, isProblem ? retry : "", path);
}

function showPages({ total, rows }) {
  fill("pages", rows, pageItem);
  const { start } = pageList;
  const isCut = rows.length < total;
  $("page-count").textContent = isCut ? `${number(start + 1)} to ${number(start + rows.length)} of ${number(total)}` : number(total);
  $("earlier").hidden = !start;
  $("later").hidden = start + rows.length >= total;
}

async function loadPages() {
  if (pageList.atEnd) return showPagesAtEnd();
  const request = ++pageList.requests;
  const began = performance.now();
  pageList.counts = JSON.stringify(view?.counts);
  pageList.nextRenewal = Infinity;
  const query = new URLSearchParams({ ...Object.fromEntries(new FormData($("list"))), start: pageList.start });
  const found = await ask(`pages?${query}`);
  if (request !== pageList.requests || pageList.atEnd) return;
  pageList.nextRenewal = began + (performance.now() - began) / LISTING_SHARE;
  if (found.error) pageList.counts = null;
  else if (pageList.start && !found.rows.length) turnTo(0);
  else showPages(found);
}

/** Renew the list if the crawl has moved on, unless that would move it under the pointer. */
function renewPages({ counts }) {
  const isDue = JSON.stringify(counts) !== pageList.counts && performance.now() > pageList.nextRenewal;
  const isCostly = ["waiting", "left_out"].includes($("list").elements.outcome.value);
  const isInUse = $("pages").matches(":hover") && $("pages").children.length;
  if (isDue && !isCostly && !isInUse) loadPages();
  $("retry-all").hidden = !(counts.failed || $("pages").querySelector("b.render_failed"));
}

/** The server has gone, so search among the problems that it has sent with its last answer. */
function showPagesAtEnd() {
  const { total, rows } = pageList.atEnd;
  const { outcome, search } = $("list").elements;
  for (const option of outcome.options) option.disabled = !["problems", ...PROBLEMS].includes(option.value);
  if (outcome.selectedOptions[0].disabled) outcome.value = "problems";
  const text = search.value.trim().toLowerCase();
  const found = rows.filter((row) => ["problems", row.outcome].includes(outcome.value) && `${row.key}\n${row.reason}`.toLowerCase().includes(text));
  pageList.start = 0;
  showPages({ total: found.length, rows: found });
  if (rows.length < total) $("page-count").append(` among the first ${number(rows.length)} of ${number(total)}`);
}

function turnTo(start) {
  pageList.start = start;
  loadPages();
}

$("list").onsubmit = (event) => event.preventDefault();
$("list").oninput = () => {
  clearTimeout(pageList.timer);
  pageList.timer = setTimeout(turnTo, 200, 0);
};
$("earlier").onclick = () => turnTo(pageList.start - LISTED_AT_ONCE);
$("later").onclick = () => turnTo(pageList.start + LISTED_AT_ONCE);
onPress($("retry-all"), () => send("retry").then(loadPages));
