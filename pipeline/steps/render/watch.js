// Runs before a page's own scripts, and counts the work that may still add links:
// short timers, API calls, and responses whose bodies are being read.
// live_page.py calls `__wavecrawl.settle` to wait until that work is done.
(() => {
  const MAX_DELAY = 1500; // in milliseconds; a longer timer is not waited for
  const MAX_CHAIN_LENGTH = 4; // a timer that keeps setting itself is a clock, not work
  const MAX_SLOW_DELAY = 3000; // the end of a list waits for such a timer too
  const MAX_FADE = 2000; // in milliseconds; a longer fade is not waited for
  const { setTimeout, setInterval, clearTimeout, requestAnimationFrame, Promise, performance, MutationObserver } = window;
  const pending = new Set(); // timer ids, promises and XMLHttpRequests
  const slowTimers = new Set();
  const calls = new Map(); // when each open API call began
  const opened = []; // the URLs given to `window.open`
  let chainLength = 0; // how many timers in a row have led to the code that is running

  const trackTimers = (set) => (callback, delay, ...rest) => {
    if (typeof callback !== "function") return set(callback, delay, ...rest);
    let depth = chainLength;
    const id = set(function (...values) {
      pending.delete(id);
      slowTimers.delete(id);
      depth += 1; // an interval's chain grows with each tick
      chainLength = depth;
      try {
        return callback.apply(this, values);
      } finally {
        chainLength = 0;
      }
    }, delay, ...rest);
    if (depth < MAX_CHAIN_LENGTH && !(delay > MAX_DELAY)) pending.add(id);
    else if (depth === 0 && delay <= MAX_SLOW_DELAY) slowTimers.add(id);
    return id;
  };
  window.setTimeout = trackTimers(setTimeout);
  window.setInterval = trackTimers(setInterval);
  window.clearTimeout = window.clearInterval = (id) => {
    pending.delete(id);
    slowTimers.delete(id);
    clearTimeout(id);
  };

  // With these statuses a site says that it is down for now, so what a page asked for is missing.
  const OUTAGE_STATUSES = [429, 502, 503, 504, 520, 521, 522, 523, 524];
  const failedCalls = new Map(); // the last status of each such URL of the page's own origin
  const noteCall = (url, status) => {
    if (!`${url}`.startsWith(`${location.origin}/`)) return;
    if (OUTAGE_STATUSES.includes(status)) failedCalls.set(url, status);
    else failedCalls.delete(url);
  };

  const trackPromises = (owner, name, onResult = () => {}) => {
    const original = owner[name];
    owner[name] = function (...values) {
      const promise = original.apply(this, values);
      const done = () => pending.delete(promise) && calls.delete(promise);
      pending.add(promise);
      if (name === "fetch") calls.set(promise, performance.now());
      promise.then(onResult).then(done, done);
      return promise;
    };
  };
  trackPromises(window, "fetch", (response) => noteCall(response.url, response.status));
  for (const name of ["json", "text", "blob", "arrayBuffer"]) trackPromises(Response.prototype, name);

  const send = XMLHttpRequest.prototype.send;
  XMLHttpRequest.prototype.send = function (...values) {
    this.addEventListener("loadend", () => {
      noteCall(this.responseURL, this.status);
      pending.delete(this);
      calls.delete(this);
    });
    pending.add(this);
    calls.set(this, performance.now());
    return send.apply(this, values);
  };

  // A new window would fetch a page outside the pacing; it counts as a link.
  window.open = (url) => {
    if (url && opened.length < 100) opened.push(`${url}`);
    return null;
  };

  // read.js looks for shadow roots only if the page may have some, since that is slow.
  let hasShadows = false;
  const trackShadows = (owner, name) => {
    const original = owner[name];
    owner[name] = function (...values) {
      hasShadows = true;
      return original.apply(this, values);
    };
  };
  trackShadows(Element.prototype, "attachShadow");
  if (Document.parseHTMLUnsafe) {
    trackShadows(Element.prototype, "setHTMLUnsafe");
    trackShadows(Document, "parseHTMLUnsafe");
  }

  // A service worker would answer for the next page, and fetch it outside the pacing.
  if (window.ServiceWorkerContainer) {
    ServiceWorkerContainer.prototype.register = () => new Promise(() => {});
  }

  // Interception only sees a response begin. The page alone can tell that a script broke off.
  // A wrong hash or a missing CORS header gives the same event, so such scripts are left out.
  const brokenScripts = [];
  addEventListener("error", ({ target }) => {
    if (!(target instanceof HTMLScriptElement) || target.integrity) return;
    const isModule = target.type === "module";
    const needsCors = (isModule || target.crossOrigin) && !target.src.startsWith(`${location.origin}/`);
    if (!needsCors) brokenScripts.push(`${isModule ? "module" : "classic"} ${target.src}`);
  }, true);

  const arrived = new Map(); // the kind of each resource that has loaded whole, by its URL
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) arrived.set(entry.name.split("#")[0], entry.initiatorType);
  }).observe({ type: "resource" });
  const isPainted = () =>
    document.fonts.status === "loaded" &&
    Array.from(document.images).every((image) => image.complete || image.loading === "lazy");

  // A script fades an element by changing its opacity in each frame.
  let fadeEndsBy = 0; // or 0 if none is under way
  let fadeSteps = 0;
  new MutationObserver((changes) => {
    if (!changes.some(({ target }) => target.style?.opacity && target.style.opacity < 1)) return;
    fadeEndsBy ||= performance.now() + MAX_FADE;
    const step = ++fadeSteps;
    const end = () => step === fadeSteps && (fadeEndsBy = 0);
    requestAnimationFrame(() => setTimeout(() => requestAnimationFrame(end), 60));
  }).observe(document, { attributeFilter: ["style"], subtree: true });
  const isFading = () => performance.now() < fadeEndsBy;

  const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
  const isLoaded = () => document.readyState === "complete";
  const until = async (condition, deadline) => {
    while (!condition() && performance.now() < deadline) await sleep(10);
    return condition();
  };

  // Frameworks finish their work in tasks of their own, so wait until the DOM holds still.
  const untilDomIsStill = async () => {
    let changed = true;
    const observer = new MutationObserver(() => (changed = true));
    observer.observe(document, { childList: true, subtree: true });
    for (let turn = 0; turn < 10 && changed; turn++) {
      changed = false;
      await sleep(5);
    }
    observer.disconnect();
  };

  let settleBy;
  // Waits until the page has loaded, `selector` matches, `scripts` have arrived and no work is
  // pending. `loadLimit` counts from the navigation and `settleLimit` from the end of loading, both
  // in milliseconds. A later call keeps the deadline of the first, unless it `isAfresh`.
  const settle = async ({ loadLimit, settleLimit, selector, scripts, isAfresh }) => {
    while (!isLoaded() && performance.now() < loadLimit && settleBy === undefined) {
      await new Promise((resolve) => {
        addEventListener("load", resolve);
        setTimeout(resolve, 200); // a page can stop its loading, or drop our listener
      });
    }
    if (!isLoaded()) settleBy ??= 0;
    else if (isAfresh) settleBy = undefined;
    const found = !selector || (await until(() => !!document.querySelector(selector), loadLimit));
    settleBy ??= performance.now() + settleLimit;
    const isIdle = () => !pending.size && scripts.every((url) => arrived.has(url)) && isPainted() && !isFading();
    do {
      await until(isIdle, settleBy);
      await untilDomIsStill();
    } while (!isIdle() && performance.now() < settleBy);
    return {
      found,
      hasShadows,
      hasSlowCall: Array.from(calls.values()).some((began) => performance.now() - began > settleLimit / 2),
      millisecondsLeft: settleBy - performance.now(),
      opened: opened.join("\n"),
      brokenScripts: brokenScripts.join("\n"),
      failedCalls: Array.from(failedCalls, ([url, status]) => `${status} ${url}`).join("\n"),
    };
  };

  // Work that has not ended by now, such as a long poll, is not waited for again.
  const forgetPending = () => {
    pending.clear();
    calls.clear();
    slowTimers.clear();
  };
  // Returns whether there were any.
  const awaitSlowTimers = async () => slowTimers.size > 0 && until(() => !slowTimers.size, performance.now() + MAX_SLOW_DELAY);
  Object.defineProperty(window, "__wavecrawl", {
    value: { settle, forgetPending, awaitSlowTimers, sleep, arrived, hasShadows: () => hasShadows },
  });
})();
