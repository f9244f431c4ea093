// Gives a page the web storage of the crawl's login, before the page's own scripts run.
(forOrigin, items) => {
  if (window !== top || origin !== forOrigin) return;
  for (const [kind, values] of Object.entries(items)) {
    for (const [key, value] of Object.entries(values)) window[kind].setItem(key, value);
  }
}
