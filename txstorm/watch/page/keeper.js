"use strict";

// A service worker. Once the run is over, it answers a reload with the copy that keep.js left.

async function answer(request) {
  const response = await fetch(request).catch(() => null);
  if (!response) {
    return (await caches.match(registration.scope, { cacheName: "txstorm" })) ?? Response.error();
  }
  // Another program may have this port by now, so leave no trace. A live page registers again.
  await Promise.all([caches.delete("txstorm"), registration.unregister()]);
  return response;
}

addEventListener("install", () => skipWaiting());
addEventListener("fetch", (event) => {
  const isThePage = event.request.url.split(/[?#]/)[0] === registration.scope;
  if (event.request.mode === "navigate" && isThePage) event.respondWith(answer(event.request));
});
