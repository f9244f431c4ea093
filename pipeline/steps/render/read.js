// Reads a page's title and links, from a world that the page's scripts cannot alter.
// Each link is [href, text, rel, attributes, isInDialog]. The attributes may mark it as unsafe.
// A later call for the same document gives only the links that are new, so a list may drop its rows.
({ maxLinks, maxTextLength, hasShadows, hazardAttributes }) => {
  // An element such as <img name="title"> would hide a property of `document`.
  const ofDocument = (type, name) => Object.getOwnPropertyDescriptor(type.prototype, name).get.call(document);
  const links = [];
  // For each link so far, whether it had a text. A further one like that would add nothing.
  const known = (globalThis[Symbol.for("known links")] ??= new Map());
  const roots = [document]; // shadow roots and inline frames are appended as they are found
  const dialogRoots = new Set();
  const wanted = hasShadows ? "*" : "a, area, link, iframe, frame"; // a walk of all elements is slow
  const inlineDocumentOf = (frame) => frame.contentDocument ?? new DOMParser().parseFromString(frame.srcdoc, "text/html");
  const namesPage = "[rel~=next i], [rel~=prev i], [rel~=previous i], [rel~=alternate i][hreflang]";
  for (const root of roots) {
    const type = root instanceof ShadowRoot ? DocumentFragment : Document;
    for (const element of type.prototype.querySelectorAll.call(root, wanted)) {
      const tag = element.localName;
      const isFrame = tag === "iframe" || tag === "frame";
      const isLink = isFrame || tag === "a" || tag === "area" || (tag === "link" && element.matches(namesPage));
      const hasShadow = element.shadowRoot instanceof ShadowRoot;
      if (!(isLink || hasShadow) || known.size > maxLinks) continue;
      const isInDialog = dialogRoots.has(root) || !!Element.prototype.closest.call(element, "[data-wavecrawl-dialog]");
      if (hasShadow && isInDialog) dialogRoots.add(element.shadowRoot);
      if (hasShadow) roots.push(element.shadowRoot);
      if (tag === "iframe" && element.hasAttribute("srcdoc") && roots.length < 10000) {
        roots.push(inlineDocumentOf(element));
        continue;
      }
      const href = isFrame
        ? element.getAttribute("src") || null
        : (element.getAttribute("href") ?? element.getAttribute("xlink:href"));
      if (href === null || !isLink) continue;
      const rel = element.getAttribute("rel") ?? "";
      const attributes = element
        .getAttributeNames()
        .filter((name) => hazardAttributes.includes(name))
        .map((name) => [name, element.getAttribute(name).slice(0, maxTextLength).toWellFormed()]);
      const key = `${isInDialog} ${rel} ${attributes} ${href.replace(/^([^#]*#)(?![/!]).*/s, "$1")}`;
      if (known.get(key)) continue;
      const altText = isFrame ? element.title : (element.querySelector("img") ?? element).alt;
      const label = element.getAttribute("aria-label") || element.getAttribute("title");
      const text = (!isFrame && element.textContent.trim()) || altText || label || "";
      if (!text && known.has(key)) continue;
      known.set(key, !!text);
      links.push([href.toWellFormed(), text.slice(0, maxTextLength).toWellFormed(), rel, attributes, isInDialog]);
    }
  }
  const robots = Document.prototype.querySelectorAll.call(document, "meta[name=robots i]");
  const hasRoutes = links.some(([href]) => /#[/!]/.test(href));
  const headings = hasRoutes ? Document.prototype.querySelectorAll.call(document, ":is(h1, h2, h3, h4, h5, h6)[id]") : [];
  const content = ":not(aside *, nav *, [class*=sidebar i] *)";
  const heading = [`:is(main, article, [role=main]) h1${content}`, `h1${content}:not(header *)`, `h2${content}`]
    .map((selector) => location.hash && Document.prototype.querySelector.call(document, selector))
    .find(Boolean);
  return JSON.stringify({
    heading: (heading?.textContent ?? "").slice(0, maxTextLength).toWellFormed(),
    url: location.href,
    headingIds: Array.from(headings, (heading) => heading.id.toWellFormed()),
    title: ofDocument(Document, "title").slice(0, maxTextLength).toWellFormed(),
    base: ofDocument(Node, "baseURI"),
    width: innerWidth,
    height: ofDocument(Document, "scrollingElement")?.scrollHeight ?? 0,
    robots: Array.from(robots, (meta) => meta.content).join(),
    links,
  });
}
