// Runs first in every frame and worker. A `keepalive` request is a beacon by another name, but
// interception cannot tell it from a script's request for content. So it is answered here.
(() => {
  const { fetch, Request, Response, Promise } = globalThis;
  if (!fetch) return; // a worklet
  globalThis.fetch = function (resource, options) {
    const request = resource instanceof Request ? resource : {};
    const method = `${options?.method ?? request.method ?? "GET"}`.toUpperCase();
    if ((options?.keepalive ?? request.keepalive) && method !== "GET") {
      return Promise.resolve(new Response(null, { status: 204 }));
    }
    return fetch.apply(this, arguments);
  };
})();
