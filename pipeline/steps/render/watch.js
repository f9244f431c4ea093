// Runs before a page's own scripts, and counts the work that may still add links:
// short timers, and replies whose bodies are being read.
(() => {
  const LONGEST_DELAY = 1500;
  const LONGEST_CHAIN = 4; // a timer that keeps setting itself is a clock, not work
  const { setTimeout, setInterval, clearTimeout, Promise, performance, MutationObserver } = window;
  const pending = new Set();
  const opened = [];
  let chain = 0;

  const watched = (set) => (callback, delay, ...rest) => {
    if (typeof callback !== "function") return set(callback, delay, ...rest);
    let link = chain;
    const id = set(function (...values) {
      pending.delete(id);
      chain = ++link;
      try {
        return callback.apply(this, values);
      } finally {
        chain = 0;
      }
    }, delay, ...rest);
    if (link < LONGEST_CHAIN && !(delay > LONGEST_DELAY)) pending.add(id);
    return id;
  };
  window.setTimeout = watched(setTimeout);
  window.setInterval = watched(setInterval);
  window.clearTimeout = window.clearInterval = (id) => {
    pending.delete(id);
    clearTimeout(id);
  };

  const awaited = (owner, name) => {
    const plain = owner[name];
    owner[name] = function (...values) {
      const promise = plain.apply(this, values);
      const done = () => pending.delete(promise);
      pending.add(promise);
      promise.then(done, done);
      return promise;
    };
  };
  awaited(window, "fetch");
  for (const name of ["json", "text", "blob", "arrayBuffer"]) awaited(Response.prototype, name);

  const send = XMLHttpRequest.prototype.send;
  XMLHttpRequest.prototype.send = function (...values) {
    this.addEventListener("loadend", () => pending.delete(this));
    pending.add(this);
    return send.apply(this, values);
  };

  // A new window would fetch a page outside the pacing; it counts as a link.
  window.open = (url) => {
    if (url && opened.length < 100) opened.push(`${url}`);
    return null;
  };

  let hasShadows = false;
  const noted = (owner, name) => {
    const plain = owner[name];
    owner[name] = function (...values) {
      hasShadows = true;
      return plain.apply(this, values);
    };
  };
  noted(Element.prototype, "attachShadow");
  if (Document.parseHTMLUnsafe) {
    noted(Element.prototype, "setHTMLUnsafe");
    noted(Document, "parseHTMLUnsafe");
  }

  // A service worker would answer for the next page, and fetch it outside the pacing.
  if (window.ServiceWorkerContainer) {
    ServiceWorkerContainer.prototype.register = () => new Promise(() => {});
  }

  // Interception sees a reply begin, so only the page can tell that a script broke off.
  // A wrong hash or a missing CORS header gives the same event, so such scripts are left out.
  const brokenScripts = [];
  addEventListener("error", ({ target }) => {
    if (!(target instanceof HTMLScriptElement) || target.integrity) return;
    const isModule = target.type === "module";
    const needsCors = (isModule || target.crossOrigin) && !target.src.startsWith(`${location.origin}/`);
    if (!needsCors) brokenScripts.push(`${isModule ? "module" : "classic"} ${target.src}`);
  }, true);

  const arrived = new Set();
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) arrived.add(entry.name.split("#")[0]);
  }).observe({ type: "resource" });
  const isPainted = () =>
    document.fonts.status === "loaded" &&
    Array.from(document.images).every((image) => image.complete || image.loading === "lazy");

  const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
  const loaded = () => document.readyState === "complete";
  const until = async (condition, deadline) => {
    while (!condition() && performance.now() < deadline) await sleep(10);
    return condition();
  };

  // Frameworks finish their work in tasks of their own, so wait until the DOM holds still.
  const stillness = async () => {
    let changed;
    const observer = new MutationObserver(() => (changed = true));
    observer.observe(document, { childList: true, subtree: true });
    for (let turn = 0; turn < 10 && changed !== false; turn++) {
      changed = false;
      await sleep(5);
    }
    observer.disconnect();
  };

  let restBy;
  // Both limits are in milliseconds: for loading, from the start; for the rest, from loading.
  const settle = async (loadLimit, restLimit, selector, scripts) => {
    while (!loaded() && performance.now() < loadLimit) {
      await new Promise((resolve) => {
        addEventListener("load", resolve);
        setTimeout(resolve, 200); // a page can stop its loading, or drop our listener
      });
    }
    if (!loaded()) restBy = 0;
    const found = !selector || (await until(() => !!document.querySelector(selector), loadLimit));
    restBy ??= performance.now() + restLimit;
    const isIdle = () => !pending.size && scripts.every((url) => arrived.has(url)) && isPainted();
    do {
      await until(isIdle, restBy);
      await stillness();
    } while (!isIdle() && performance.now() < restBy);
    return {
      found,
      hasShadows,
      left: restBy - performance.now(),
      opened: opened.join("\n"),
      brokenScripts: brokenScripts.join("\n"),
    };
  };
  Object.defineProperty(window, "__wavecrawlSettle", { value: settle });
})();
