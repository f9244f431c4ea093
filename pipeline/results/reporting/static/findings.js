// This file shows the audit: the checks that found something, by severity, and then the others.

const SEVERITY_HEADINGS = { error: "Errors: fix these first", warning: "Warnings: worth mending", info: "For information" };
const FIRST_FINDINGS = 10;

/** Return a check's table, which is made when it is first needed. */
function tableOf(check) {
  if (!check.table) {
    check.table = new Table(check, "row", FIRST_FINDINGS);
    $(`check-${check.name}`).append(check.table.element);
  }
  return check.table;
}

function checkElement(check) {
  const { name, title, severity, advice, unseen, count, targets, columns } = check;
  const spread = targets?.count < count && make("span", { className: "muted" }, plural(targets.count, labelOf(columns[targets.column].name)));
  const summary = make("summary", {},
    make("b", { className: "count" }, number(count)),
    make("div", {}, make("h3", {}, title), spread, advice && make("p", {}, advice), unseen && muted(unseen)));
  const details = make("details", { id: `check-${name}`, className: `check ${severity}` }, summary);
  details.ontoggle = () => details.open && tableOf(check);
  return details;
}

function passedElement(checks) {
  const items = checks.map(({ title, unseen }) => make("li", {}, title, unseen && make("span", { className: "muted" }, ` · ${unseen}`)));
  const partial = checks.filter((check) => check.unseen).length;
  const caveat = partial ? `; ${number(partial)} of them could not look at every page` : "";
  return make("details", { id: "passed" }, make("summary", {}, `${plural(checks.length, "check")} found nothing${caveat}`), make("ul", {}, ...items));
}

function verdict(failed) {
  const counts = ["error", "warning"].map((severity) => [severity, failed.filter((check) => check.severity === severity).length]);
  const parts = counts.filter(([, count]) => count).map(([severity, count]) => `${plural(count, "check")} found ${severity}s`);
  const sentence = parts.length ? `${parts.join(", and ")}.` : "No check found an error or a warning.";
  const caveat = crawl.state === "finished" ? "" : ` The crawl's state is “${crawl.state}”, so the site may have more.`;
  return make("p", { id: "verdict" }, sentence + caveat);
}

function showFindings() {
  const failed = crawl.checks.filter((check) => check.count);
  const passed = crawl.checks.filter((check) => !check.count);
  $("audit").append(verdict(failed));
  for (const [severity, checks] of groupBy(failed, (check) => check.severity)) {
    $("audit").append(make("section", { id: `${severity}s` }, make("h2", {}, SEVERITY_HEADINGS[severity]), ...checks.map(checkElement)));
  }
  if (passed.length) $("audit").append(passedElement(passed));
  for (const check of failed) {
    if (check.severity === "error" || (check === failed[0] && check.severity === "warning")) openCheck(check);
  }
  $("notes").append(...crawl.notes.map((note) => make("li", {}, note)));
  $("caveats").hidden = !crawl.notes.length;
}

function openCheck(check) {
  $(`check-${check.name}`).open = true;
  tableOf(check);
}

/** Open the check that an address names, and scroll to it. */
function revealCheck(name) {
  const check = crawl.checks.find((each) => each.name === name && each.count);
  if (!check) return;
  openCheck(check);
  $(`check-${name}`).scrollIntoView();
}

/** Return the errors and warnings that name a URL, each with its number of such rows. */
function findingsOf(url) {
  const countIn = ({ columns }) => new Set(columns.flatMap((column) => lookUp(column.values, url))).size;
  return crawl.checks.filter((check) => check.severity !== "info")
    .map((check) => ({ check, count: countIn(check) })).filter(({ count }) => count);
}
