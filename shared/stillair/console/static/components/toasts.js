import { signal } from "../core/signal.js";
import { html } from "../vendor/preact.js";
import { Icon } from "./icons.js";

/** @typedef {{message: string, tone?: "good" | "bad", href?: string, linkLabel?: string}} Toast */

const SHOWN_FOR = 7_000;
const toasts = signal(/** @type {Toast[]} */ ([]));

/** @param {Toast} gone */
const dismiss = (gone) => toasts.set(toasts.get().filter((each) => each !== gone));

/** Bad news stays until it is dismissed. @param {string} message @param {Omit<Toast, "message">} [options] */
export function toast(message, options = {}) {
  const made = { message, ...options };
  toasts.set([...toasts.get().slice(-3), made]);
  if (options.tone !== "bad") setTimeout(() => dismiss(made), SHOWN_FOR);
}

export function Toasts() {
  return html`<div class="toasts" role="status">
    ${toasts.use().map(
      (each) => html`<div class="toast tone-${each.tone ?? "good"}" key=${each}>
        <${Icon} name=${each.tone === "bad" ? "warning" : "check"} />
        <span>${each.message}</span>
        ${each.href && html`<a href=${each.href} onClick=${() => dismiss(each)}>${each.linkLabel ?? "Open"}</a>`}
        <button type="button" class="button quiet small icon-only" aria-label="Dismiss" onClick=${() => dismiss(each)}>
          <${Icon} name="cross" />
        </button>
      </div>`,
    )}
  </div>`;
}
