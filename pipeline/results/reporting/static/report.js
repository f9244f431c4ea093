// Crawled text enters the page only as text nodes and as the properties of elements.

const $ = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const isWeb = (text) => /^https?:\/\/\S+$/.test(text);
const STEP = 50;
let data, pages, links, map, home, numbers;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function unpackNumbers(base64) {
  const bytes = new Uint8Array(await unpack(base64).arrayBuffer());
  const size = bytes.length / 4;
  return new Uint32Array(size).map((_, n) => bytes[n] | (bytes[size + n] << 8) | (bytes[2 * size + n] << 16));
}

/** The source and the target of every link. */
async function unpackLinks({ counts, steps }) {
  const [sizes, target] = await Promise.all([counts, steps].map(unpackNumbers));
  const source = new Uint32Array(target.length);
  let at = 0;
  sizes.forEach((size, page) => {
    source.fill(page, at, at + size);
    for (let n = at + 1; n < at + size; n++) target[n] += target[n - 1];
    at += size;
  });
  return { source, target };
}

const short = (url) => (url.startsWith(`${home}/`) ? url.slice(home.length) : url);
const failure = (page) => pages.error[page] ?? (pages.status[page] >= 400 ? `status ${pages.status[page]}` : "");
const outward = (url, text = url) => (isWeb(url) ? make("a", { href: url, target: "_blank", rel: "noreferrer" }, text) : text);

function pageLink(page, text) {
  const onclick = (event) => {
    event.preventDefault();
    showPage(page);
    scrollTo(0, 0);
  };
  return make("a", { href: "#", onclick, title: pages.url[page] }, text);
}

function pageItem(page) {
  const path = short(pages.url[page]);
  return make("li", {}, pageLink(page, pages.title[page] || path),
    make("small", { className: failure(page) ? "bad" : "muted" }, [failure(page), path].filter(Boolean).join(" · ")));
}

/** A list that grows by a step at a time. */
function list(name, heading, items, build = pageItem) {
  const [shown, more] = [make("ul", {}), make("button", {}, "Show more")];
  more.onclick = () => {
    shown.append(...items.slice(shown.childElementCount, shown.childElementCount + STEP).map((item) => build(item)));
    more.hidden = shown.childElementCount === items.length;
  };
  more.click();
  return make("section", { id: name }, make("h4", {}, heading), shown, more);
}

function screenshot(page) {
  const own = data.cards.findIndex((card) => card.page === page);
  const sources = [pages.screenshot[page] && data.folder + pages.screenshot[page], map?.thumbnail(own)].filter(Boolean);
  if (!sources.length) return make("p", { className: "muted" }, "No screenshot");
  // The folder's file is lost to a report that was moved alone, but the map has a small copy.
  const image = make("img", { alt: "Screenshot", src: sources.shift() });
  image.onerror = () => (sources.length ? (image.src = sources.shift()) : image.remove());
  return image;
}

function show(card, ...content) {
  $("panel").replaceChildren(...content);
  $("panel").scrollTop = 0;
  map?.mark("chosen", [card]);
  map?.reveal(card);
}

function about(page) {
  const [out, into] = [[], []];
  links.source.forEach((source, n) => {
    if (source === page) out.push(links.target[n]);
    if (links.target[n] === page) into.push(source);
  });
  const unfetched = data.outside.url.filter((_, n) => data.outside.page[n] === page);
  const facts = `${failure(page) || `status ${pages.status[page]}`} · depth ${pages.depth[page]} · no. ${number(page + 1)} by PageRank`;
  return [
    make("p", {}, outward(pages.url[page])),
    make("p", { className: failure(page) ? "bad" : "muted" }, facts),
    screenshot(page),
    list("out", `Links to ${plural(out.length, "page")}`, out),
    list("into", `Linked from ${plural(into.length, "page")}`, into),
    unfetched.length ? list("unfetched", `Links to ${plural(unfetched.length, "URL")} not fetched`, unfetched, (url) => make("li", {}, outward(url))) : "",
  ];
}

function showPage(page) {
  show(pages.card[page], make("h3", {}, pages.title[page] || short(pages.url[page])), ...about(page));
}

function showCard(card) {
  const { page, section } = data.cards[card];
  if (!section) return page === null || showPage(page);
  const isBelow = (each) => each === card || (each !== null && isBelow(data.cards[each].parent));
  const held = data.cards.map((_, each) => isBelow(each));
  const own = [...pages.card.keys()].filter((each) => held[pages.card[each]]);
  const broken = own.filter(failure);
  show(card, make("h3", {}, section),
    ...(page === null ? [] : [screenshot(page), make("p", {}, pageLink(page, "This page and its links"))]),
    broken.length ? list("broken", `${number(broken.length)} broken`, broken) : "",
    list("held", `${plural(own.length, "page")}, by PageRank`, own));
}

function search() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const readable = (url) => { try { return decodeURI(url); } catch { return url; } };
  if (words.length) pages.text ??= pages.url.map((url, n) => `${url} ${readable(url)} ${pages.title[n] ?? ""}`.toLowerCase());
  const found = [...pages.url.keys()].filter((n) => words.every((word) => pages.text[n].includes(word)));
  $("map").classList.toggle("searching", words.length > 0);
  map?.mark("match", new Set(found.map((page) => pages.card[page])));
  show(null, list("found", `${plural(found.length, "page")}${words.length ? " found" : ", by PageRank"}`, found));
}

function check({ name, title, severity, advice, count, rows }) {
  const className = severity === "info" ? "muted" : count ? "bad" : "good";
  const details = make("details", { id: `check-${name}` }, make("summary", {}, make("b", { className }, number(count)), title));
  const cell = (value) => {
    numbers ??= new Map(pages.url.map((url, page) => [url, page]));
    const text = String(value ?? "");
    return make("td", {}, numbers.has(value) ? pageLink(numbers.get(value), short(value)) : outward(text, text.replaceAll(`${home}/`, "/")));
  };
  details.ontoggle = () => {
    if (details.childElementCount > 1 || !count) return;
    const head = make("tr", {}, ...Object.keys(rows[0]).map((column) => make("th", {}, column.replace("_", " "))));
    const rest = count > rows.length ? `The first ${number(rows.length)}; \`wavecrawl audit --json\` has all.` : "";
    const body = rows.map((row) => make("tr", {}, ...Object.values(row).map(cell)));
    const table = make("table", {}, head, ...body);
    details.append(make("div", {}, advice && make("p", { className: "muted" }, advice), table, make("p", { className: "muted" }, rest)));
  };
  return details;
}

(async () => {
  data = await unpack($("data").textContent).json();
  [pages, links] = [data.pages, await unpackLinks(data.links)];
  home = pages.url[pages.depth.indexOf(0)]?.split("/", 3).join("/");
  document.title = `${data.name}: Wavecrawl report`;
  $("name").textContent = data.name;
  $("when").textContent = [home, data.state, data.updated && new Date(data.updated).toLocaleString()].filter(Boolean).join(" · ");
  $("figures").append(...Object.entries(data.figures).map(([name, figure]) =>
    make("div", {}, make("b", {}, number(figure)), make("span", { className: "muted" }, name === "done" ? "pages" : name))));
  if (data.map) map = openMap($("map"), data.map, showCard);
  $("closer").onclick = () => map?.zoom(0.7);
  $("further").onclick = () => map?.zoom(1 / 0.7);
  $("fit").onclick = () => map?.fit();
  $("search").oninput = search;
  search();
  $("audit").append(...data.audit.map(check));
  $("notes").append(...data.notes.map((note) => make("li", {}, note)));
})();
