// Keeps a page from leaving anything behind for the next one in its tab.
// The tab's storage is emptied while the old page is still loaded, since a blank page between
// the two would make a render a seventh dearer. So the old page is sealed first, and what cannot
// be sealed is emptied again as the new page starts.
(() => {
  if (window !== top) return;
  window.name = "";
  if (origin !== "null") {
    localStorage.clear();
    sessionStorage.clear();
  }

  let isSealed = false;
  for (const type of ["beforeunload", "pagehide", "unload", "visibilitychange"]) {
    addEventListener(type, (event) => isSealed && event.stopImmediatePropagation(), true);
  }

  const { setTimeout, clearTimeout } = window;
  // Stops the page's timers and takes away its ways to store. Returns whether that has worked.
  const seal = () => {
    isSealed = true;
    // Timer ids count up, so a new one is above all that the page has set.
    for (let timer = setTimeout(() => {}); timer > 0; timer--) clearTimeout(timer);
    const writers = {
      IDBFactory: "open",
      CacheStorage: "open",
      CookieStore: "set",
      StorageManager: "getDirectory",
      StorageBucketManager: "open",
    };
    for (const [type, method] of Object.entries(writers)) delete window[type]?.prototype[method];
    return Reflect.defineProperty(document, "cookie", { get: () => "", set() {} });
  };
  Object.defineProperty(window, "__wavecrawlSeal", { value: seal });
})();
