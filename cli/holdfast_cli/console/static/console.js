// Keeps a page current without moving anything under the reader. The server renders all of it.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Makes `node` like `wanted`, and keeps what the reader has opened, typed, focused or scrolled.
function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.matches("select") && node === document.activeElement) return;
  const isReaders = (name) => name === "open" && node.matches("details");
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !isReaders(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value && !isReaders(name)) node.setAttribute(name, value);
  }
  const ids = new Set([...wanted.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...node.children].filter((each) => each.id)) {
    if (ids.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = node.firstChild;
  for (const child of [...wanted.childNodes]) {
    let old = child.id ? byId.get(child.id) : next;
    if (old && (old.nodeName !== child.nodeName || old.id !== child.id)) old = null;
    if (!old) {
      node.insertBefore(child, next);
      continue;
    }
    // Moving an element would take its focus, so what stands before it goes instead.
    while (next && next !== old && !next.id) next = drop(next);
    if (next === old) next = old.nextSibling;
    else node.insertBefore(old, next);
    morph(old, child);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

let running = false;
let again = false;
let timer = 0;

async function refresh() {
  again = running || document.hidden;
  if (again) return;
  running = true;
  clearTimeout(timer);
  const page = document.getElementById("page");
  const began = performance.now();
  try {
    const address = location.href;
    const answer = await fetch(address);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("page");
    if (fresh && address === location.href) update(page, fresh, answer.status);
    document.getElementById("offline").hidden = Boolean(fresh);
  } catch {
    document.getElementById("offline").hidden = false;
  }
  // A slow page is asked less often, so that it never keeps the console busy.
  const took = performance.now() - began;
  setTimeout(() => {
    running = false;
    if (again) refresh();
    else schedule(took);
  }, Math.max(took, 200));
}

function update(page, fresh, status) {
  if (status === 502) {
    morph(page.querySelector("#notices"), fresh.querySelector("#notices"));
  } else if (page.dataset.shown) {
    // What someone is deciding on is never swapped for something else.
    document.getElementById("outdated").hidden = page.dataset.shown === fresh.dataset.shown;
  } else {
    const log = page.querySelector(".log");
    const follows = log && log.scrollHeight - log.scrollTop - log.clientHeight < 5;
    const focused = document.activeElement;
    const topic = page.dataset.topic;
    morph(page, fresh);
    if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
    if (follows) log.scrollTop = log.scrollHeight;
    if (topic !== page.dataset.topic) socket.close();
  }
}

function schedule(took = 0) {
  const seconds = Number(document.getElementById("page").dataset.every);
  if (seconds) timer = setTimeout(refresh, Math.max(seconds * 1000, 5 * took));
}

let socket = null;

function listen() {
  const topic = document.getElementById("page").dataset.topic;
  socket = new WebSocket(`ws://${location.host}${document.body.dataset.live}?topic=${encodeURIComponent(topic)}`);
  let wasOpen = false;
  socket.onopen = () => {
    wasOpen = true;
    document.getElementById("offline").hidden = true;
    if (topic) refresh(); // something may have changed since the page was rendered
  };
  socket.onmessage = () => topic && refresh();
  socket.onclose = () => {
    if (!wasOpen) document.getElementById("offline").hidden = false;
    setTimeout(listen, wasOpen ? 200 : 3000);
  };
}

function applyFilters(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(given)}`);
  refresh();
}

document.addEventListener("DOMContentLoaded", () => {
  const address = new URL(location.href);
  if (address.searchParams.has("done")) {
    address.searchParams.delete("done");
    setTimeout(() => history.replaceState(null, "", address), 4000);
  }
  document.querySelector(".log")?.scrollTo(0, 1e9);
  listen();
  schedule();
});

document.addEventListener("visibilitychange", () => again && refresh());

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filters]")) applyFilters(target.form);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[data-filters]")) {
    event.preventDefault();
    applyFilters(form);
  } else if (form.method === "post" && root.classList.contains("loading")) {
    event.preventDefault(); // a second click must not act twice
  } else {
    root.classList.add("loading");
  }
});

window.addEventListener("pageshow", () => root.classList.remove("loading"));

document.addEventListener("click", async (event) => {
  const copy = event.target.closest("[data-copy]");
  const link = event.target.closest("a:not([href^='#'])");
  if (copy) {
    await navigator.clipboard.writeText(copy.previousElementSibling.textContent);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  } else if (event.target.closest("#theme")) {
    const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    localStorage.theme = root.dataset.theme = current === "dark" ? "light" : "dark";
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    root.classList.add("loading");
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
