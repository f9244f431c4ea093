// This file gives each place in the report an address, such as #page=URL. All navigation goes
// through ordinary links to these addresses, so Back, bookmarks and new tabs need no other code.

function addressOf(kind, value) {
  return `#${kind}=${encodeURIComponent(value.toWellFormed()).replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

/** Return the kind and the value of the address that the browser shows. */
function currentAddress() {
  const [, kind, value] = location.hash.match(/^#?([^=]*)=?(.*)$/s);
  try {
    return { kind, value: decodeURIComponent(value) };
  } catch {
    return { kind, value };
  }
}

/** Return the address of a section, or of a page that is given by its number. */
function addressOfPart(part) {
  return part instanceof Section ? addressOf("section", part.key) : addressOf("page", crawl.pages.url[part]);
}

/** Return a link to a URL's details, or to the live URL if the report does not have it. */
function urlLink(url, text = short(url)) {
  const known = [url, url.split("#", 1)[0]].find((each) => crawl.pages.byUrl.has(each) || crawl.redirects.byUrl.has(each));
  return known ? make("a", { href: addressOf("page", known), title: url }, text) : outward(url, text);
}

/** Return what a table's cell holds. A URL becomes a link. */
function cellOf(value) {
  const text = textOf(value);
  return isWeb(text) ? urlLink(text) : text.replaceAll(` ${crawl.origin}/`, " /").replace(`${crawl.origin}/`, "/");
}

/** Go to an address. If the browser is there already, the place is shown afresh. */
function goTo(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
