// Fetching pages, and showing them in place or in the dialog.

import { finish, morph, tellTimes } from "./morph.js";

export const app = () => document.getElementById("app");
export const dialog = document.getElementById("dialog");

let latest = 0; // only the answer to the newest request is shown
let travelling = false;
let shown = location.pathname + location.search;

export async function fetchPage(url) {
  const response = await fetch(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("app")) { // logged out, or not a page of ours
    location.assign(response.redirected && dialog.open ? location.href : url);
    return new Promise(() => {});
  }
  tellTimes(page);
  return page;
}

export async function visit(url, { replace = false, remember = true } = {}) {
  const turn = ++latest;
  const target = new URL(url, location.href);
  const samePage = target.pathname === shown.split("?")[0];
  travelling = true;
  document.documentElement.ariaBusy = samePage ? null : "true";
  try {
    const page = await fetchPage(target);
    if (turn !== latest) return;
    if (remember) history[replace ? "replaceState" : "pushState"](null, "", target);
    const turned = new URLSearchParams(shown.split("?")[1]).get("offset") !== target.searchParams.get("offset");
    shown = target.pathname + target.search;
    if (!replace) dialog.close();
    if (!samePage) document.getElementById("main").replaceChildren();
    show(page);
    for (const form of app().querySelectorAll("[data-filter]:not(:focus-within)")) form.reset();
    if (turned) document.querySelector(".body")?.scrollTo({ top: 0 });
    if (!samePage) document.getElementById("main").focus({ preventScroll: true });
  } catch {
    notify(app().dataset.offline, { bad: true });
  } finally {
    if (turn === latest) [travelling, document.documentElement.ariaBusy] = [false, null];
  }
}

export async function refresh() {
  if (travelling) return;
  const turn = ++latest;
  const page = await fetchPage(location.href);
  if (turn === latest) show(page);
}

function show(page) {
  document.title = page.title;
  document.documentElement.lang = page.documentElement.lang;
  document.documentElement.dataset.theme = page.documentElement.dataset.theme;
  morph(app(), page.getElementById("app"));
  finish(app());
}

export async function openDialog(url) {
  try {
    const page = await fetchPage(url);
    const sheet = page.querySelector(".sheet");
    if (!sheet) return notify(page.querySelector(".empty p").textContent, { bad: true });
    dialog.close();
    dialog.replaceChildren(sheet);
    dialog.ariaLabel = page.title;
    dialog.showModal();
  } catch {
    notify(app().dataset.offline, { bad: true });
  }
}

export function notify(text, { bad = false, seconds = bad ? 8 : 3 } = {}) {
  const notices = document.getElementById("notices");
  if (!text || [...notices.children].some((each) => bad && each.textContent === text)) return;
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: bad ? "bad" : "" });
  notices.append(notice);
  notices.togglePopover(false); // showing it anew puts it above an open dialog
  notices.togglePopover(true);
  setTimeout(() => notice.remove(), seconds * 1000);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  const plain = !(event.defaultPrevented || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
  if (!link || !plain || link.origin !== location.origin || link.hash || link.matches("[download], .prose a")) return;
  event.preventDefault();
  if ("close" in link.dataset && dialog.open) dialog.close();
  else if ("dialog" in link.dataset) openDialog(link.href);
  else visit(link.href);
});

dialog.addEventListener("pointerdown", (event) => {
  const edited = dialog.querySelector("[data-edited]"); // a stray click must not throw away what was typed
  if (event.target === dialog && !edited) dialog.close();
});

addEventListener("popstate", () => {
  if (location.pathname + location.search !== shown) visit(location.href, { remember: false });
});
