// Every page works without this script. It adds live updates, filters and
// previews that answer as one types, the theme switch and keyboard shortcuts.
"use strict";

const root = document.documentElement;
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

const REFRESH_GAP = 1000; // least time between two refreshes
const CLOCK_TICK = 30000; // keeps "5m ago" true on a quiet cluster
const RECONNECT = 3000;
const TYPING_PAUSE = 250;
const SETTLE = 700;

root.classList.add("js");

async function fetchPage(url, options = {}) {
  const answer = await fetch(url, { ...options, headers: { "Skeg-Refresh": "1" } });
  if (answer.status === 401) {
    const next = location.pathname.replace(root.dataset.base, "") + location.search;
    location.assign(`${root.dataset.base}/user/login?${new URLSearchParams({ next })}`);
  }
  // A restart must not replace the page, and with it what was typed.
  if (answer.status === 401 || answer.status >= 500) throw new Error(`${url}: ${answer.status}`);
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

let shown = location.search;
const latest = {}; // by selector, so that a slow answer cannot overwrite a newer one

// load renders a page again, and brings the elements that match selector up to date.
async function load(url, selector, options) {
  const turn = (latest[selector] = Symbol());
  const page = await fetchPage(url, options);
  if (turn !== latest[selector]) return;

  shown = new URL(url).search;
  document.title = page.title;
  const focused = document.activeElement;
  const requests = () => $$(".request").map((card) => card.id).join();
  const before = requests();
  for (const fresh of page.querySelectorAll(selector)) {
    const live = document.getElementById(fresh.id);
    if (!live) continue;
    morph(live, fresh);
    live.ariaBusy = null;
  }
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (requests() !== before) {
    // A card that slid under the pointer must not take the click meant for another.
    root.classList.add("settling");
    setTimeout(() => root.classList.remove("settling"), SETTLE);
  }
  countTicks();
  lookUpSources();
}

// One at a time, as each may wait for a registry.
let lookingUp;
async function lookUpSources() {
  if (lookingUp) return;
  lookingUp = true;
  for (let link; (link = $("a[data-source]")); ) {
    link.removeAttribute("data-source");
    const source = await fetchPage(link.href).then((page) => page.getElementById("source"), () => null);
    if (source) link.replaceWith(...source.childNodes);
  }
  lookingUp = false;
}

let stream, stale, refreshing, pressing;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale && !document.hidden) {
    // Changing the page now would spoil a click, or text that is about to be copied.
    if (!pressing && getSelection().isCollapsed) {
      stale = false;
      const loaded = await load(location.href, "[data-live]").then(() => true, () => false);
      showLink(loaded && stream.readyState === EventSource.OPEN);
      stale ||= !loaded;
    }
    await new Promise((resume) => setTimeout(resume, REFRESH_GAP));
  }
  refreshing = false;
}

function showLink(up) {
  const pulse = $(".pulse");
  const text = up ? "Live" : "Reconnecting…";
  pulse.toggleAttribute("data-on", up);
  if (pulse.textContent !== text) pulse.textContent = text;
}

// A hidden tab gives its connection back, as browsers allow only six to a host.
function connect() {
  stream?.close();
  const watched = document.body?.dataset.watch; // one target, or empty for all
  if (watched === undefined || document.hidden) return;
  const source = (stream = new EventSource(root.dataset.base + "/v1/events"));
  source.addEventListener("ready", refresh);
  source.addEventListener("changed", (event) => {
    if (!watched || JSON.parse(event.data).targets.includes(watched)) refresh();
  });
  source.onerror = () => {
    showLink(false);
    if (source.readyState !== EventSource.CLOSED) return;
    refresh(); // leads to the login page if the session has ended
    setTimeout(connect, RECONNECT);
  };
}

addEventListener("pageshow", connect);
addEventListener("pagehide", () => stream?.close());
document.addEventListener("visibilitychange", connect);
setInterval(() => stream && refresh(), CLOCK_TICK);
addEventListener("pointerdown", (event) => (pressing = event.button === 0));
for (const type of ["pointerup", "pointercancel", "change", "blur", "keyup"]) addEventListener(type, () => (pressing = false));

let typing;
function afterTyping(work) {
  clearTimeout(typing);
  typing = setTimeout(() => work().catch(() => showLink(false)), TYPING_PAUSE);
}

// Tabs, sorting and paging change a list where it stands, without a jump to the top of the page.
on("click", '.card a[href^="?"]:is(.tabs *, th *, [rel])', async (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const card = link.closest(".card");
  history.pushState(null, "", link.href);
  await load(location.href, "[data-live]").catch(() => location.reload());
  if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
});

addEventListener("popstate", () => location.search !== shown && location.reload());

on("input", "form.filters", (form) =>
  afterTyping(() => {
    const url = new URL(location.pathname, location.href);
    url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", url);
    return load(url, "[data-live]");
  }),
);

// The old preview is dimmed until the one for what is typed has arrived.
function preview(form) {
  $("#preview").ariaBusy = "true";
  delete latest["#preview"];
  afterTyping(() => load(location.href, "#preview", { method: "POST", body: new URLSearchParams(new FormData(form)) }));
}
on("input", "form[data-preview]", preview);

addEventListener("DOMContentLoaded", () => {
  $$("form[data-preview]").forEach(preview);
  countTicks();
  lookUpSources();
});

// A second click on a slow action must not repeat it.
on("submit", "form[method=post]", (form, event) => {
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => $$("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

const ticks = () => $$("input[type=checkbox][name=request]");
function countTicks() {
  const all = $("#all");
  if (!all) return;
  const ticked = ticks().filter((box) => box.checked).length;
  all.checked = ticked > 0 && ticked === ticks().length;
  all.indeterminate = ticked > 0 && !all.checked;
  $("#ticked").textContent = ticked + " selected";
}
on("change", "input[type=checkbox]", (changed) => {
  if (changed.id === "all") ticks().forEach((box) => (box.checked = changed.checked));
  countTicks();
});

on("click", "#theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's theme goes back to following the system.
  root.dataset.theme = theme === system ? "" : theme;
  document.cookie = `skeg_theme=${root.dataset.theme}; path=${root.dataset.base}/; max-age=31536000; samesite=lax`;
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  if (event.key === "/" && $("[type=search]")) {
    event.preventDefault();
    $("[type=search]").select();
  } else if (event.key === "j" || event.key === "k") {
    const links = $$("main a.name");
    links[links.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  }
});
