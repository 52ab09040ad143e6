// Lets a reload work after the run, when nothing listens at this address any more: the page leaves
// a copy of itself in the browser's cache, and keeper.js serves that.

const PATIENCE_MS = 2000;
const UNDRAWN = document.documentElement.cloneNode(true);
const IS_A_COPY = location.protocol === "file:" || "copy" in UNDRAWN.dataset;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A browser may forbid all this, as in a private window. The page works without it.
const attempt = (work) => Promise.race([work().catch(() => null), pause(PATIENCE_MS)]);

const keep = (view) => attempt(async () => {
  const copy = UNDRAWN.cloneNode(true);
  copy.dataset.copy = "";
  copy.querySelector("#view").textContent = JSON.stringify(view).replaceAll("<", "\\u003c");
  const headers = { "Content-Type": "text/html; charset=utf-8" };
  const cache = await caches.open("txstorm");
  await cache.put("./", new Response(`<!doctype html>${copy.outerHTML}`, { headers }));
});

const startKeeping = (view) => attempt(async () => {
  await Promise.all([keep(view), navigator.serviceWorker.register("keeper.js")]);
  await navigator.serviceWorker.ready;
});
