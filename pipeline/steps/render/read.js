// Reads a page's title and links, from a world that the page's scripts cannot alter.
// Each link is [href, text, rel, attributes], with those attributes that may mark it as unsafe.
({ maxLinks, maxTextLength, hasShadows, hazardAttributes }) => {
  // An element such as <img name="title"> would hide a property of `document`.
  const ofDocument = (type, name) => Object.getOwnPropertyDescriptor(type.prototype, name).get.call(document);
  const links = [];
  const withText = new Set(); // a further link like one of these would add nothing
  const roots = [document]; // shadow roots are appended as they are found
  const wanted = hasShadows ? "*" : "a, area, iframe, frame"; // a walk of all elements is slow
  for (const root of roots) {
    const type = root === document ? Document : DocumentFragment;
    for (const element of type.prototype.querySelectorAll.call(root, wanted)) {
      if (element.shadowRoot instanceof ShadowRoot) roots.push(element.shadowRoot);
      const tag = element.localName;
      const isFrame = tag === "iframe" || tag === "frame";
      if (!(isFrame || tag === "a" || tag === "area") || links.length > maxLinks) continue;
      const href = isFrame
        ? element.getAttribute("src") || null
        : (element.getAttribute("href") ?? element.getAttribute("xlink:href"));
      if (href === null) continue;
      const rel = element.getAttribute("rel") ?? "";
      const attributes = element
        .getAttributeNames()
        .filter((name) => hazardAttributes.includes(name))
        .map((name) => [name, element.getAttribute(name).slice(0, maxTextLength).toWellFormed()]);
      const upToFragment = href.slice(0, href.indexOf("#") + 1) || href;
      const key = `${rel} ${attributes} ${upToFragment}`;
      if (withText.has(key)) continue;
      const altText = isFrame ? element.title : (element.querySelector("img") ?? element).alt;
      const label = element.getAttribute("aria-label") || element.getAttribute("title");
      const text = (!isFrame && element.textContent.trim()) || altText || label || "";
      if (text) withText.add(key);
      links.push([href.toWellFormed(), text.slice(0, maxTextLength).toWellFormed(), rel, attributes]);
    }
  }
  const robots = Document.prototype.querySelectorAll.call(document, "meta[name=robots i]");
  return JSON.stringify({
    title: ofDocument(Document, "title").slice(0, maxTextLength).toWellFormed(),
    base: ofDocument(Node, "baseURI"),
    height: ofDocument(Document, "scrollingElement")?.scrollHeight ?? 0,
    robots: Array.from(robots, (meta) => meta.content).join(),
    links,
  });
}
