// This file unpacks the crawl's data and answers questions about it. A page is known by its
// position by PageRank, and a redirect by its position in `crawl.redirects`.

let crawl;

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Decode what `_pack` in link_graph.py wrote. No number needs its fourth byte. */
async function unpackNumbers(base64) {
  const bytes = new Uint8Array(await unpack(base64).arrayBuffer());
  const size = bytes.length / 4;
  return new Uint32Array(size).map((_, at) => bytes[at] | (bytes[size + at] << 8) | (bytes[2 * size + at] << 16));
}

/** Return the source and the target of every link. */
async function unpackLinks({ counts, steps }) {
  const [sizes, target] = await Promise.all([counts, steps].map(unpackNumbers));
  const source = new Uint32Array(target.length);
  let start = 0;
  sizes.forEach((size, page) => {
    source.fill(page, start, start + size);
    for (let at = start + 1; at < start + size; at++) target[at] += target[at - 1];
    start += size;
  });
  return { source, target };
}

async function loadCrawl() {
  crawl = await unpack($("data").textContent).json();
  $("data").remove();
  crawl.links = await unpackLinks(crawl.links);
  crawl.redirectLinks = await unpackLinks(crawl.redirectLinks);
  crawl.origin = crawl.home?.split("/", 3).join("/");
  for (const list of [crawl.pages, crawl.redirects]) {
    list.byUrl = new Map();
    list.url.forEach((url, position) => list.byUrl.set(url, position));
  }
  for (const column of crawl.facts) column.values ??= crawl.pages[column.name];
}

/** Return the items of `values` at the positions where `keys` has the wanted value. */
function lookUp(keys, wanted, values) {
  const found = [];
  for (let at = keys.indexOf(wanted); at >= 0; at = keys.indexOf(wanted, at + 1)) found.push(values ? values[at] : at);
  return found;
}

const sourcesOf = (links, target) => lookUp(links.target, target, links.source);
const targetsOf = (links, source) => lookUp(links.source, source, links.target);
const factOf = (page, name) => crawl.facts.find((column) => column.name === name).values[page];
const titleOf = (page) => crawl.pages.title[page]?.trim() || short(crawl.pages.url[page]);

/** Return a URL without the origin of the site, if it has that origin. */
function short(url) {
  const path = url.startsWith(`${crawl.origin}/`) ? url.slice(crawl.origin.length) : url;
  // Invisible characters stay escaped, since they could make one URL look like another.
  return readable(path).replace(/\p{C}/gu, (char) => encodeURIComponent(char.toWellFormed()));
}

/** Return why a page is broken, or an empty string if it is not. */
function failureOf(page) {
  const status = crawl.pages.status[page];
  return crawl.pages.error[page] ?? (status >= 400 ? `status ${status}` : "");
}

/** Return the positions of the pages, or of the redirects, whose URL and title have all the words. */
function searchIn(list, words) {
  if (!words.length) return [...list.url.keys()];
  list.text ??= list.url.map((url, at) => `${url} ${url.includes("%") ? readable(url) : ""} ${list.title?.[at] ?? ""}`.toLowerCase());
  return [...list.url.keys()].filter((at) => words.every((word) => list.text[at].includes(word)));
}
