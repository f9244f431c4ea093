// Reads a page's title and links, from a world that the page's scripts cannot alter.
(most, textLength, hasShadows, telling) => {
  const own = (type, name) => Object.getOwnPropertyDescriptor(type.prototype, name).get.call(document);
  const links = [];
  const listed = new Set();
  const roots = [document];
  const wanted = hasShadows ? "*" : "a, area, iframe, frame"; // a walk of all elements is slow
  for (const root of roots) {
    const type = root === document ? Document : DocumentFragment;
    for (const element of type.prototype.querySelectorAll.call(root, wanted)) {
      if (element.shadowRoot instanceof ShadowRoot) roots.push(element.shadowRoot);
      const tag = element.localName;
      const isFrame = tag === "iframe" || tag === "frame";
      if (!(isFrame || tag === "a" || tag === "area") || links.length > most) continue;
      const href = isFrame
        ? element.getAttribute("src") || null
        : (element.getAttribute("href") ?? element.getAttribute("xlink:href"));
      if (href === null) continue;
      const rel = element.getAttribute("rel") ?? "";
      const marks = element
        .getAttributeNames()
        .filter((name) => telling.includes(name))
        .map((name) => [name, element.getAttribute(name).slice(0, textLength).toWellFormed()]);
      const likeness = `${rel} ${marks} ${href.slice(0, href.indexOf("#") + 1) || href}`;
      if (listed.has(likeness)) continue;
      const described = isFrame ? element.title : (element.querySelector("img") ?? element).alt;
      const text = (!isFrame && element.textContent.trim()) || described || "";
      if (text) listed.add(likeness);
      links.push([href.toWellFormed(), text.slice(0, textLength).toWellFormed(), rel, marks]);
    }
  }
  const robots = Document.prototype.querySelectorAll.call(document, "meta[name=robots i]");
  return JSON.stringify({
    title: own(Document, "title").slice(0, textLength).toWellFormed(),
    base: own(Node, "baseURI"),
    height: own(Document, "scrollingElement")?.scrollHeight ?? 0,
    robots: Array.from(robots, (meta) => meta.content).join(),
    links,
  });
}
