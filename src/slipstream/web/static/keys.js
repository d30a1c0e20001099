// Keyboard use. An element with data-key is focused or clicked by that key, or by those two in a row.

import { dialog } from "./pages.js";

let prefix = "";

function moveAmongRows(root, step) {
  const rows = [...root.querySelectorAll(".search input:is(dialog *), [data-row]")];
  rows[Math.max(0, Math.min(rows.indexOf(document.activeElement) + step, rows.length - 1))]?.focus();
  return true;
}

function press(key) {
  const element = document.querySelector(`#app [data-key="${CSS.escape(key)}"]`);
  if (element?.matches("input")) element.select();
  else element?.click();
  return Boolean(element);
}

function handle({ key, target, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey) {
    if (key === "Enter") target.form?.querySelector("button.primary")?.click();
    return key === "k" && (dialog.open || press("k"));
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step && target.closest("[data-pick]")) return moveAmongRows(target.closest("[data-pick]"), step);
  if (dialog.open || altKey) return false;
  if (target.matches("input, select, textarea")) {
    if (key === "Escape") target.blur();
    if (step > 0 && target.type === "search") moveAmongRows(document, 1);
    return false;
  }
  const chord = prefix + key;
  prefix = chord === "g" ? "g " : "";
  const rowStep = { j: 1, k: -1 }[chord] ?? (target.matches("[data-row]") && step);
  if (rowStep) return moveAmongRows(document.getElementById("main"), rowStep);
  return press(chord);
}

document.addEventListener("keydown", (event) => {
  if (event.key && !event.isComposing && !event.defaultPrevented && handle(event)) event.preventDefault();
});
