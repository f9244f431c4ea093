// This file starts the report, and shows the view that the address names.

/** This has the view of each kind of address. Any other address opens the findings. */
const VIEWS = new Map([["map", "map"], ["search", "map"], ["page", "map"], ["section", "map"], ["facts", "facts"]]);
const scrollPositions = new Map();
let openView, siteMap, factsTable;

function showHeader() {
  const { pages, links, broken, redirects, waiting } = crawl.totals;
  const figures = [[pages, "page"], [links, "link"], [broken, "broken page"], [redirects, "redirect"]];
  if (waiting) figures.push([waiting, "waiting URL"]);
  const updated = crawl.updated && new Date(crawl.updated).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" });
  document.title = `${crawl.name}: Wavecrawl report`;
  $("name").textContent = crawl.name;
  $("when").textContent = [crawl.origin, crawl.state, updated].filter(Boolean).join(" · ");
  $("figures").append(...figures.map(([count, noun]) =>
    make("div", {}, make("b", {}, number(count)), " ", make("span", { className: "muted" }, count === 1 ? noun : `${noun}s`))));
}

/** Show one view and hide the others. A view keeps its place, so Back returns to the same row. */
function switchTo(view) {
  if (view === openView) return;
  if (openView) {
    scrollPositions.set(openView, $(`${openView}-view`).scrollTop);
    $(`${openView}-view`).hidden = true;
    $(`${openView}-tab`).ariaCurrent = null;
  }
  openView = view;
  $(`${view}-tab`).ariaCurrent = "page";
  $(`${view}-view`).hidden = false;
  $(`${view}-view`).scrollTop = scrollPositions.get(view) ?? 0;
  $(`${view}-view`).focus({ preventScroll: true });
}

/** Show a place on the map, and return its details. */
function visit(kind, value) {
  if (kind === "page") {
    const [page, redirect] = [crawl.pages.byUrl.get(value), crawl.redirects.byUrl.get(value)];
    if (page === undefined && redirect === undefined) return unknownDetails(value);
    siteMap?.showPage(page ?? crawl.redirects.page[redirect]);
    return page === undefined ? redirectDetails(redirect) : pageDetails(page, siteMap);
  }
  if (kind === "section") {
    const section = Section.holding(value).at(-1);
    if (!section.holds(value)) return unknownDetails(value);
    siteMap?.expand(section);
    return sectionDetails(section);
  }
  const words = wordsOf(value);
  const pages = searchIn(crawl.pages, words);
  if ($("search").value !== value) $("search").value = value;
  siteMap?.showMatches(words.length ? pages : undefined);
  return searchDetails(words, pages);
}

function showAddress() {
  const { kind, value } = currentAddress();
  switchTo(VIEWS.get(kind) ?? "findings");
  if (kind === "check") revealCheck(value);
  if (openView === "facts" && !factsTable) {
    factsTable = new Table({ name: "facts", columns: crawl.facts, count: crawl.totals.pages }, "page", ROWS_STEP);
    $("facts-view").append(factsTable.element);
  }
  if (openView === "map") {
    // The map measures its cards, which it can do only once it is visible.
    if (crawl.map) siteMap ??= new SiteMap($("canvas"), crawl.map);
    const hasFocus = $("panel").contains(document.activeElement);
    $("panel").replaceChildren(...visit(kind, value).filter(Boolean));
    $("panel").scrollTop = 0;
    if (hasFocus) $("panel").querySelector("a")?.focus({ preventScroll: true });
  }
}

/** A search adds one step to the history, however many letters are typed. */
function onSearch() {
  const address = addressOf("search", $("search").value);
  if (currentAddress().kind === "search") location.replace(address);
  else location.hash = address;
}

function tablesInView() {
  if (openView === "findings") return crawl.checks.filter((check) => check.count).map(tableOf);
  return openView === "facts" ? [factsTable] : [];
}

async function start() {
  await loadCrawl();
  showHeader();
  showFindings();
  if (!crawl.map) $("frame").replaceChildren(muted(crawl.notes.find((note) => note.startsWith("There is no map"))));
  else {
    $("closer").onclick = () => siteMap.viewport.zoom(ZOOM_STEP);
    $("further").onclick = () => siteMap.viewport.zoom(1 / ZOOM_STEP);
    $("fit").onclick = () => siteMap.viewport.fit();
  }
  $("search").oninput = onSearch;
  listenToPrinting(tablesInView);
  addEventListener("hashchange", showAddress);
  showAddress();
}

start().catch((error) => {
  $("name").textContent = `This report cannot be opened: ${error.message}`;
  throw error;
});
