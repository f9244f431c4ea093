// This file finds the sections of the site: its hosts and the folders of its URLs. It follows the
// rules of drawing/folding.py, so that a section has the same pages here as on its card.

const OTHER_HOSTS = "other hosts";
const cardOfSection = (prefix) => crawl.cards.findIndex((card) => card.section === prefix);

/** Return a page's URL as a folder, so that /docs, /docs/ and /docs/index.html?a=b are one. */
function folderOf(page) {
  crawl.pages.folder ??= crawl.pages.url.map((url) => {
    const path = url.slice(url.indexOf("://") + 3).split("?", 1)[0];
    return `${path.replace(/\/(?:(?:index|default)\.\w+)?$/, "")}/`;
  });
  return crawl.pages.folder[page];
}

/** A section is named by the longest folder that its pages share. That is empty across hosts. */
class Section {
  static #root;
  #parts;

  constructor(pages, parent) {
    this.pages = pages;
    this.parent = parent;
    this.prefix = pages.length ? folderOf(pages[0]) : "";
    for (const page of pages) {
      while (!folderOf(page).startsWith(this.prefix)) this.prefix = this.prefix.replace(/[^/]*\/$/, "");
    }
    /** This names the section in its address. */
    this.key = this.prefix;
    this.card = this.prefix ? cardOfSection(this.prefix) : -1;
  }

  /** Return the sections that hold a folder, from the whole site down to the innermost. */
  static holding(folder) {
    const trail = [];
    let section = (Section.#root ??= new Section([...crawl.pages.url.keys()], null));
    while (section) {
      trail.push(section);
      section = section.parts.find((part) => part instanceof Section && part.holds(folder));
    }
    return trail;
  }

  holds(folder) {
    return folder.startsWith(this.prefix);
  }

  get name() {
    if (!this.parent?.prefix) return readable(this.prefix).replace(/\/$/, "") || "All hosts";
    return readable(this.prefix.slice(this.prefix.indexOf("/")));
  }

  get broken() {
    return this.pages.filter(failureOf);
  }

  /** These are the sections directly in this one, the largest first, and then its own pages. */
  get parts() {
    if (this.#parts) return this.#parts;
    const stemOf = (page) => folderOf(page).slice(0, folderOf(page).indexOf("/", this.prefix.length) + 1);
    const otherHostsCard = this.key ? -1 : cardOfSection("");
    const groupOf = (page) => (crawl.pages.card[page] === otherHostsCard ? OTHER_HOSTS : stemOf(page));
    const sections = [];
    const loose = [];
    for (const [stem, pages] of groupBy(this.pages, groupOf)) {
      if (stem === OTHER_HOSTS) sections.push(new OtherHosts(pages, this));
      else if (stem && pages.length > 1) sections.push(new Section(pages, this));
      else for (const page of pages) loose.push(page);
    }
    sections.sort((a, b) => b.pages.length - a.pages.length);
    this.#parts = sections.concat(loose.sort((a, b) => a - b));
    return this.#parts;
  }
}

/** This is the section of the hosts that have no card of their own, and so share one. */
class OtherHosts extends Section {
  constructor(pages, parent) {
    super(pages, parent);
    Object.assign(this, { prefix: "", key: OTHER_HOSTS, card: cardOfSection("") });
    this.hosts = new Set(pages.map((page) => folderOf(page).split("/", 1)[0]));
  }

  holds(folder) {
    return folder === OTHER_HOSTS || this.hosts.has(folder.split("/", 1)[0]);
  }

  get name() {
    return OTHER_HOSTS;
  }
}
