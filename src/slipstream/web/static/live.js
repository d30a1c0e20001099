// Asking the server whether anything has changed, which costs it next to nothing, and redrawing if so.

import { tellTimes } from "./morph.js";
import { app, notify, refresh } from "./pages.js";

const BUSY_PAUSE = 300;
const QUIET_PAUSE = 1000;
const TICKING_PAUSE = 2000; // the duration of something that is running grows while nothing else changes

export async function follow() {
  let redrawnAt = performance.now();
  for (;;) {
    const began = performance.now();
    try {
      if (!document.hidden && "live" in app().dataset) {
        const response = await fetch(`${app().dataset.root}pulse`, { redirect: "manual" });
        const loggedOut = response.type === "opaqueredirect";
        if (!response.ok && !loggedOut) throw new Error(response.statusText);
        const ticking = began - redrawnAt > TICKING_PAUSE && document.querySelector("#main :not(.legend *).is-running");
        if (loggedOut ? !document.querySelector("dialog[open]") : ticking || (await response.text()) !== app().dataset.pulse) {
          await refresh();
          redrawnAt = performance.now();
        }
        tellTimes(document);
      }
    } catch {
      notify(app().dataset.retrying, { bad: true, seconds: 3 });
    }
    const now = performance.now();
    const pause = now - redrawnAt < 1500 ? BUSY_PAUSE : QUIET_PAUSE;
    await new Promise((wake) => setTimeout(wake, Math.max(pause, 4 * (now - began)))); // a heavy page waits longer
  }
}
