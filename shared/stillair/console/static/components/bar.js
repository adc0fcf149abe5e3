import { html } from "../vendor/preact.js";

/** A bar that shows the shares of a `total`, by tone. Any other property goes to the element. @param {{parts: Record<string, number>, total: number}} props */
export function Bar({ parts, total, ...rest }) {
  return html`<span class="bar" ...${rest}>
    ${Object.entries(parts).map(([tone, count]) => html`<span class="tone-${tone}" style=${{ width: `${(100 * count) / (total || 1)}%` }}></span>`)}
  </span>`;
}
