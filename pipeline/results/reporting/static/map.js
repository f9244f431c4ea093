// This file shows the map that GraphViz painted, and marks or expands what an address names.

/** SVG's numbers are too coarse for more trays within trays, so deeper ones skip the upper levels. */
const MAX_TRAYS = 3;

class SiteMap {
  /** This has what a click or Enter does, for each card and button. */
  actions = new WeakMap();
  /** This is the address that folds the innermost tray. */
  addressAbove = "#map";
  #trays = draw("g", {});

  constructor(frame, source) {
    this.frame = frame;
    this.svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
    for (const link of this.svg.querySelectorAll("a")) link.replaceWith(...link.childNodes);
    for (const title of this.svg.querySelectorAll("title")) title.remove();
    this.svg.append(this.#trays);
    frame.append(this.svg);
    this.viewport = new Viewport(frame, this.svg);
    this.cards = crawl.cards.map((card, position) => this.#prepareCard(card, position));
    frame.onclick = (event) => this.activate(event.target);
    listenToKeys(this);
  }

  activate(element) {
    this.actions.get(element.closest(".card"))?.();
  }

  /** Return the cards that the arrow keys move among: those of the innermost tray, or else all. */
  reachableCards() {
    return [...(this.#trays.lastChild ?? this.svg).querySelectorAll(".card")];
  }

  thumbnailOf(page) {
    return this.cards[crawl.cards.findIndex((card) => card.page === page)]?.querySelector("image")?.href.baseVal;
  }

  /** Fold every section, and fade the cards that hold none of these pages, if any are given. */
  showMatches(pages) {
    this.#clear(true);
    this.frame.classList.toggle("searching", Boolean(pages));
    for (const card of new Set(pages?.map((page) => crawl.pages.card[page]))) this.cards[card]?.classList.add("match");
  }

  /** Mark a page's card. If it has none of its own, expand the section that holds it. */
  showPage(page) {
    const card = crawl.pages.card[page];
    if (crawl.cards[card].section !== null) return this.expand(Section.holding(folderOf(page)).at(-1), page)?.classList.add("chosen");
    this.#clear(true);
    this.cards[card].classList.add("chosen");
    this.viewport.reveal(this.cards[card]);
  }

  /** Expand a section and those that it lies in, and return the small card of its part `wanted`. */
  expand(section, wanted) {
    const trail = [section];
    while (trail[0].card < 0 && trail[0].parent) trail.unshift(trail[0].parent);
    const { card } = trail[0];
    // On a map that has a card for every page, no section has one to expand.
    if (card < 0) return this.showMatches(section.pages);
    const focusedLabel = this.#trays.contains(document.activeElement) && document.activeElement.ariaLabel;
    this.#clear(false);
    this.addressAbove = addressThatFolds(section);
    const levels = trail.slice(-MAX_TRAYS);
    let place = { box: this.cards[card].box };
    levels.forEach((level, depth) => {
      const part = levels[depth + 1] ?? wanted;
      const { tray, places } = drawTray(this, level, place.box, crawl.cards[card].colour, part);
      this.#trays.append(tray);
      this.viewport.smallest = place.box.width / 5;
      this.viewport.fit(place.box, 0.04);
      place = places.get(part);
    });
    if (focusedLabel) this.reachableCards().find((each) => each.ariaLabel === focusedLabel)?.focus({ preventScroll: true });
    return place?.card;
  }

  /** Remove all trays and marks. If no tray follows, the view returns to the whole map. */
  #clear(staysFolded) {
    const isExpanded = this.#trays.hasChildNodes();
    // The card that has the focus may be about to go, or to be covered.
    if (this.svg.contains(document.activeElement) && (isExpanded || !staysFolded)) this.frame.focus({ preventScroll: true });
    this.#trays.replaceChildren();
    this.addressAbove = "#map";
    this.frame.classList.remove("searching");
    for (const card of this.cards) card.classList.remove("chosen", "match");
    if (isExpanded && staysFolded) this.viewport.fit();
  }

  #prepareCard({ page, section }, position) {
    const card = this.svg.getElementById(`card${position}`);
    card.classList.add("card");
    card.box = this.viewport.boxOf(card);
    const label = [...card.querySelectorAll("text")].map((text) => text.textContent.trim()).filter(Boolean).join(", ");
    Object.assign(card, { tabIndex: -1, role: "link", ariaLabel: label });
    if (section !== null) this.actions.set(card, () => goTo(addressOf("section", section || OTHER_HOSTS)));
    else if (page !== null) this.actions.set(card, () => goTo(addressOfPart(page)));
    return card;
  }
}
