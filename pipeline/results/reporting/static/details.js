// This file writes the panel beside the map: the details of a page, a redirect or a section, or
// the results of a search. Each `…Details` function returns the panel's elements.

const LIST_STEP = 50;
/** The top of a page's details shows these facts, so its table of facts leaves them out. */
const FACTS_IN_HEADING = ["url", "title", "status"];

function listItem(link, detail, className = "muted") {
  return make("li", {}, link, make("small", { className }, detail));
}

function pageItem(page) {
  const [url, failure] = [crawl.pages.url[page], failureOf(page)];
  return listItem(urlLink(url, titleOf(page)), [failure, short(url)].filter(Boolean).join(" · "), failure ? "bad" : "muted");
}

function redirectItem(redirect) {
  const { url, status, redirect_to: next } = crawl.redirects;
  return listItem(urlLink(url[redirect]), `${status[redirect] ?? "redirect"} → ${short(next[redirect])}`);
}

function sectionItem(section) {
  return listItem(make("a", { href: addressOfPart(section) }, section.name), plural(section.pages.length, "page"));
}

/** Return a list under a heading, which grows by a step at a time. */
function list(id, heading, items, build = pageItem) {
  const shown = make("ul", {});
  const more = make("button", { className: "more" });
  more.onclick = () => {
    const start = shown.childElementCount;
    shown.append(...items.slice(start, start + LIST_STEP).map((item) => build(item)));
    more.textContent = `Show more (${number(items.length - shown.childElementCount)} left)`;
    more.hidden = shown.childElementCount === items.length;
  };
  more.onclick();
  return make("section", { id }, make("h4", {}, heading), shown, more);
}

/** Return the links to the sections above a place, and a button that leads up by one step. */
function wayUp(sections) {
  const steps = [["#map", "Map"], ...sections.map((section) => [addressOfPart(section), section.name])];
  const links = steps.flatMap(([href, text], at) => [at > 0 && " › ", make("a", { href }, text)]);
  return make("nav", { id: "trail", ariaLabel: "Sections above" }, make("a", { id: "up", href: steps.at(-1)[0] }, "↑ Up"), make("span", {}, ...links));
}

const screenshotOf = (page) => (crawl.pages.screenshot[page] ? crawl.folder + crawl.pages.screenshot[page] : undefined);

function screenshot(page, map) {
  // The folder's file is lost to a report that was moved alone, but the map may have a small copy.
  const sources = [screenshotOf(page), map?.thumbnailOf(page)].filter(Boolean);
  const absence = (...words) => make("p", { id: "no-screenshot", className: "muted" }, ...words);
  if (!sources.length) {
    const isShowable = crawl.pages.status[page] < 300 && crawl.pages.content_type[page]?.includes("html");
    if (!isShowable) return absence("No screenshot, since this URL did not answer with an HTML page.");
    return absence("No screenshot, since this page was not rendered. To get one, run the crawl again with ", make("code", {}, "--render all"),
      ", or with a ", make("code", {}, "--render-pattern"), " that matches its URL.");
  }
  const image = make("img", { alt: "Screenshot", src: sources.shift() });
  image.onerror = () => {
    if (sources.length) image.src = sources.shift();
    else image.replaceWith(absence("The screenshot is in the crawl folder. To see it, open the report.html in that folder."));
  };
  return image;
}

function factsList(page) {
  const known = crawl.facts.filter(({ name, values }) => values[page] !== null && !FACTS_IN_HEADING.includes(name));
  const entries = known.flatMap(({ name, values }) => [make("dt", {}, labelOf(name)), make("dd", {}, cellOf(values[page]))]);
  return make("dl", { id: "page-facts" }, ...entries);
}

function findingsList(url) {
  const found = findingsOf(url);
  const item = ({ check, count }) => listItem(make("a", { href: addressOf("check", check.name) }, check.title),
    `${check.severity} · ${check.columns[0].values.length < check.count ? "at least " : ""}${plural(count, "row")}`, check.severity === "error" ? "bad" : "muted");
  return found.length > 0 && list("page-findings", `Named by ${plural(found.length, "check")}`, found, item);
}

/** Return the pages on the shortest way from the front page to this one, without itself. */
function wayTo(page) {
  const way = [];
  for (let step = crawl.pages.before[page]; step >= 0; step = crawl.pages.before[step]) way.push(step);
  return way.reverse();
}

function pageDetails(page, map) {
  const { pages, links, outside, redirects } = crawl;
  const url = pages.url[page];
  const [into, out, way] = [sourcesOf(links, page), targetsOf(links, page), wayTo(page)];
  const aliases = lookUp(redirects.page, page);
  const others = [...new Set(lookUp(outside.page, page, outside.url))];
  const failure = failureOf(page);
  return [
    wayUp(Section.holding(folderOf(page))),
    make("h3", {}, titleOf(page)),
    make("p", {}, outward(url)),
    make("p", { className: failure ? "bad" : "muted" }, `${failure || `status ${pages.status[page]}`} · no. ${number(page + 1)} by PageRank`),
    pages.redirect_to[page] && make("p", {}, "Redirects to ", urlLink(pages.redirect_to[page])),
    findingsList(url),
    screenshot(page, map),
    factsList(page),
    way.length > 0 && list("way", "Shortest way from the front page", way),
    aliases.length > 0 && list("aliases", `Reached by ${plural(aliases.length, "redirect")}`, aliases, redirectItem),
    list("into", `Linked from ${share(into.length, factOf(page, "links_in"), "page")}`, into),
    list("out", `Links to ${share(out.length, factOf(page, "links_out"), "page")}`, out),
    others.length > 0 && list("unfetched", `Also names ${plural(others.length, "URL")} outside the map`, others, (each) => make("li", {}, outward(each))),
  ];
}

function redirectDetails(redirect) {
  const { url, page, status, redirect_to: next } = crawl.redirects;
  const into = sourcesOf(crawl.redirectLinks, redirect);
  const earlier = lookUp(next, url[redirect]);
  return [
    wayUp(Section.holding(folderOf(page[redirect]))),
    make("h3", {}, short(url[redirect])),
    make("p", {}, outward(url[redirect])),
    muted(status[redirect] && `status ${status[redirect]} · `, "redirects to ", urlLink(next[redirect])),
    findingsList(url[redirect]),
    list("ends", "Ends at", [page[redirect]]),
    list("into", `Linked from ${plural(into.length, "page")}`, into),
    earlier.length > 0 && list("aliases", `Reached by ${plural(earlier.length, "redirect")}`, earlier, redirectItem),
  ];
}

function sectionDetails(section) {
  const { broken, pages } = section;
  const inner = section.parts.filter((part) => part instanceof Section);
  const total = section.parent ? (crawl.cards[section.card]?.size ?? 0) : crawl.totals.pages;
  return [
    wayUp(Section.holding(section.key).slice(0, -1)),
    make("h3", {}, section.name),
    broken.length > 0 && list("broken", plural(broken.length, "broken page"), broken),
    inner.length > 0 && list("inner", plural(inner.length, "section"), inner, sectionItem),
    list("held", `${share(pages.length, total, "page")}, by PageRank`, pages),
  ];
}

/** `pages` are those that match the words. Without words, they are all the pages. */
function searchDetails(words, pages) {
  if (!words.length) return [list("found", `${share(pages.length, crawl.totals.pages, "page")}, by PageRank`, pages)];
  const redirects = searchIn(crawl.redirects, words);
  const lists = [list("found", `${plural(pages.length, "page")} found`, pages)];
  if (!redirects.length) return lists;
  const redirecting = list("found-redirects", `${plural(redirects.length, "redirect")} found`, redirects, redirectItem);
  // The shorter list comes first, so that the other does not push it out of sight.
  return pages.length && pages.length <= redirects.length ? [...lists, redirecting] : [redirecting, ...lists];
}

function unknownDetails(name) {
  return [wayUp([]), make("h3", {}, "Not in this report"), muted(name)];
}
