// Runs after watch.js and before a page's own scripts. It notes the page's errors, what the page
// listens for and, if `maxResponseLength` is not 0, the JSON that it fetches.
({ maxErrors, maxResponseLength }) => {
  if (window !== top) return;
  const { stringify } = JSON;

  let errors = []; // each is the URL of a script and a message
  const noteError = (source, message) => {
    if (errors.length < maxErrors) errors.push([`${source}`.toWellFormed(), message.slice(0, 8000).toWellFormed()]);
  };
  addEventListener("error", (event) => {
    if (event instanceof ErrorEvent) noteError(event.filename, `${event.message} (line ${event.lineno})`);
  });
  addEventListener("unhandledrejection", ({ reason }) => {
    const isPrintable = reason instanceof Error || typeof reason !== "object";
    noteError("", `Uncaught (in promise) ${isPrintable ? String(reason) : (reason?.message ?? "object")}`);
  });

  // grow.js scrolls only what the page listens to.
  const scrollTargets = new Set();
  const clickTargets = new WeakSet();
  const observed = new Set(); // the elements that wait to come into view
  const listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type, listener, options) {
    const target = this ?? window;
    if (type === "click") clickTargets.add(target);
    if (type === "scroll" || type === "scrollend") {
      scrollTargets.add(target);
      const captures = options === true || options?.capture;
      if (captures && (target === window || target === document)) scrollTargets.add("all");
    }
    return listen.apply(target, arguments);
  };
  const onscroll = Object.getOwnPropertyDescriptor(HTMLElement.prototype, "onscroll");
  Object.defineProperty(HTMLElement.prototype, "onscroll", {
    ...onscroll,
    set(listener) {
      scrollTargets.add(this);
      onscroll.set.call(this, listener);
    },
  });
  const { observe } = IntersectionObserver.prototype;
  IntersectionObserver.prototype.observe = function (element) {
    observed.add(element);
    return observe.call(this, element);
  };

  let responses = [];
  let room = maxResponseLength;
  const noteResponse = (method, url, status, text) => {
    if (!/^\s*[[{]/.test(text)) return;
    room -= text.length;
    if (room >= 0) responses.push([`${method}`.toUpperCase(), url, status, text.toWellFormed()]);
  };
  // Servers often send JSON as plain text or HTML. A stream is left alone, since it may never end.
  const mayBeJson = (type) => /^$|json|javascript|text\/(plain|html)/i.test(type) && !/stream|ndjson|seq/i.test(type);
  if (maxResponseLength) {
    const { fetch } = window;
    window.fetch = function (resource, options) {
      const promise = fetch.apply(this, arguments);
      const keep = async (response) => {
        if (!mayBeJson(response.headers.get("content-type") ?? "")) return;
        const method = options?.method ?? resource?.method ?? "GET";
        noteResponse(method, response.url, response.status, await response.clone().text());
      };
      promise.then(keep).catch(() => {});
      return promise;
    };
    const methods = new WeakMap();
    const { open } = XMLHttpRequest.prototype;
    function keep() {
      const isText = this.responseType === "" || this.responseType === "text";
      const text = isText ? this.responseText : this.responseType === "json" ? stringify(this.response) : "";
      noteResponse(methods.get(this), this.responseURL, this.status, text);
    }
    XMLHttpRequest.prototype.open = function (method) {
      methods.set(this, method);
      this.addEventListener("load", keep);
      return open.apply(this, arguments);
    };
  }

  // Returns what has been noted since the last call. Old libraries give arrays a `toJSON` of their
  // own, so this leaves it to DevTools to serialise the result.
  const takeNotes = () => {
    const notes = { errors, responses, isOverLimit: room < 0, resources: Array.from(__wavecrawl.arrived) };
    errors = [];
    responses = [];
    return notes;
  };
  Object.assign(__wavecrawl, { scrollTargets, clickTargets, observed, takeNotes });
}
