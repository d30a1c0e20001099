// Changing a page into a newer copy of itself, while focus, scrolling, selection and typed text stay.

const KEPT_ATTRIBUTES = new Set(["style", "open", "aria-invalid"]);
const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

// The children of an element marked data-own belong to a script, and are left alone.
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  if (old.style.length && !old.matches("[data-box], [data-place], [data-own]")) old.removeAttribute("style");
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!("own" in old.dataset)) morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const freshIds = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...old.children]) {
    if (child.id && !freshIds.has(child.id)) child.remove();
    else if (child.id) byId.set(child.id, child);
  }
  let cursor = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = byId.get(child.id);
    if (!child.id) {
      match = cursor;
      // An element skips ahead to its like, so that a note which comes or goes does not displace what follows it.
      const skips = child.nodeType === Node.ELEMENT_NODE;
      while (skips && match && !match.id && !alike(match, child)) match = match.nextSibling;
      if (match && !alike(match, child)) match = null;
    }
    if (!match) {
      old.insertBefore(child, cursor);
      continue;
    }
    if (child.id) {
      while (cursor !== match && !cursor.id) cursor = removeUpTo(cursor, cursor.nextSibling);
      if (cursor !== match) old.insertBefore(match, cursor);
    } else {
      removeUpTo(cursor, match);
    }
    cursor = match.nextSibling;
    morph(match, child);
  }
  removeUpTo(cursor, null);
}

// Unlike the rest, the first class names what an element is, and does not change with its state.
function alike(old, fresh) {
  const kind = (node) => node.classList?.[0]?.replace(/^(is-.*|paused)$/, "") ?? "";
  return old.nodeName === fresh.nodeName && !old.id && kind(old) === kind(fresh) && old.name === fresh.name;
}

function removeUpTo(node, end) {
  while (node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
  return end;
}

// What only the browser can add: sizes, since the content policy forbids style attributes, and times from now.
export function finish(root) {
  for (const element of root.querySelectorAll("[data-box]")) {
    element.dataset.box.split(" ").forEach((value, place) => element.style.setProperty(`--${"xywh"[place]}`, value));
  }
  // In pixels, and not through custom properties, which would make each of a graph's nodes slow to style.
  for (const element of root.querySelectorAll("[data-place]")) {
    const [left, top, width, height] = element.dataset.place.split(" ").map((value) => `${value}px`);
    Object.assign(element.style, { left, top, width, height });
  }
  for (const table of root.querySelectorAll(".body > table:not(.dags, .gantt)")) labelCells(table);
  tellTimes(root);
  revealCurrent(root);
  document.dispatchEvent(new Event("drawn"));
}

// On a phone a table has no head.
function labelCells(table) {
  const labels = [...table.tHead.rows[0].cells].map((head) => head.textContent);
  for (const cell of table.querySelectorAll("td + td")) {
    if (labels[cell.cellIndex] && cell.textContent.trim() && !cell.querySelector(".badge")) cell.dataset.label = labels[cell.cellIndex];
  }
}

// On a phone the tabs and the main links scroll sideways. Only on arriving, so as not to fight a finger.
let revealedFor;
function revealCurrent(root) {
  if (revealedFor === location.pathname || !matchMedia("(max-width: 760px)").matches) return;
  revealedFor = location.pathname;
  for (const link of root.querySelectorAll(":is(.tabs, .sidebar) > [aria-current]")) {
    link.parentElement.scrollLeft += link.getBoundingClientRect().x - (innerWidth - link.offsetWidth) / 2;
  }
}

export function tellTimes(root) {
  const words = new Intl.RelativeTimeFormat(document.documentElement.lang, { style: "short" });
  for (const element of root.querySelectorAll("time[data-relative]")) {
    const seconds = (Date.parse(element.dateTime) - Date.now()) / 1000;
    const [unit, length] = UNITS.find(([, each]) => Math.abs(seconds) >= each) ?? UNITS.at(-1);
    const text = words.format(Math.trunc(seconds / length), unit);
    if (element.textContent !== text) element.textContent = text;
  }
}
