// Sending forms, previewing what they would do, and filtering as one types.

import { morph } from "./morph.js";
import { app, dialog, fetchPage, notify, openDialog, refresh, visit } from "./pages.js";

const TYPING_PAUSE = 90;
let typing;
let previewing = Promise.resolve();

function urlOf(form) {
  const url = new URL(form.getAttribute("action") ?? location.pathname, location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  return url;
}

async function preview(form) {
  const url = urlOf(form).href;
  const sheet = (await fetchPage(url)).querySelector(".sheet");
  if (sheet && settings(urlOf(form)) === settings(url)) morph(form, sheet);
}

function settings(url) {
  const parameters = new URL(url).searchParams;
  parameters.delete("previewed");
  return String(parameters);
}

async function send(form, button) {
  const data = new FormData(form);
  const response = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), {
    method: "POST",
    headers: { "X-CSRF-Token": app().dataset.csrf },
    body: form.enctype === "multipart/form-data" ? data : new URLSearchParams(data),
  });
  const answer = await response.json();
  if (answer.error) {
    complain(form, answer);
    if ("preview" in form.dataset) await preview(form);
  } else if (answer.review) {
    const place = form.querySelector("[data-review]");
    place.innerHTML = answer.review; // drawn and escaped by the server, like every page
    form.querySelector(".problem").textContent = "";
    place.scrollIntoView({ block: "nearest" });
  } else if (answer.dialog) {
    await openDialog(answer.dialog);
  } else {
    const destination = answer.location ?? (dialog.contains(form) ? null : form.dataset.home);
    dialog.close();
    notify(answer.notice);
    await (destination ? visit(destination) : refresh());
  }
}

function complain(form, { error, field, position }) {
  const place = form.querySelector(".problem");
  if (!place) return notify(error, { bad: true });
  place.textContent = error;
  const input = field && form.elements.namedItem(field);
  if (!input) return;
  input.closest("details")?.setAttribute("open", "");
  input.ariaInvalid = "true";
  if (input.type === "textarea") {
    const start = [...input.value].slice(0, position).join("").length; // the server counts whole characters
    input.setSelectionRange(start, start + 1);
    const lines = (text) => text.split("\n").length;
    input.scrollTop = (input.scrollHeight * lines(input.value.slice(0, start))) / lines(input.value) - input.clientHeight / 2;
  }
  input.focus();
}

async function savePreference(form, { name, value }) {
  const chosen = value === "browser" ? Intl.DateTimeFormat().resolvedOptions().timeZone : value;
  document.cookie = `slipstream_${name}=${encodeURIComponent(chosen)}; path=${app().dataset.root}; max-age=31536000; samesite=lax`;
  await refresh();
  if (name === "language" && dialog.open) await openDialog(form.getAttribute("action"));
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  event.preventDefault();
  if ("filter" in form.dataset) return visit(urlOf(form), { replace: true });
  if ("pick" in form.dataset) return previewing.then(() => form.querySelector("[data-row]")?.click());
  if (button?.dataset.confirm && button.textContent !== button.dataset.confirm) {
    button.textContent = button.dataset.confirm;
    return;
  }
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form, button).catch(() => complain(form, { error: app().dataset.offline }));
  form.ariaBusy = null;
});

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!form) return;
  target.ariaInvalid = null;
  if ("preferences" in form.dataset) {
    savePreference(form, target);
  } else if ("preview" in form.dataset) {
    previewing = preview(form).catch(() => notify(app().dataset.offline, { bad: true }));
  } else if ("filter" in form.dataset) {
    clearTimeout(typing);
    typing = setTimeout(() => form.isConnected && visit(urlOf(form), { replace: true }), TYPING_PAUSE);
  } else {
    form.dataset.edited = "";
  }
});
