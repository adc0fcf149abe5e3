import { html, Icon } from "../../ui.js";

/** A zero is dimmed, so that other numbers stand out. @param {{value: number, bad?: boolean, href?: string}} props */
export function Count({ value, bad, href }) {
  if (!value) return html`<span class="muted">0</span>`;
  return html`<${href ? "a" : "span"} href=${href} class=${bad ? "queues-alarm" : undefined}>
    ${bad && html`<${Icon} name="warning" />`}${value.toLocaleString("en")}
  <//>`;
}

/** Text for a table's cell that clips it. @param {{text?: string | null, href?: string | null, mono?: boolean}} props */
export function Clipped({ text, href, mono }) {
  if (!text) return html`<span class="muted">–</span>`;
  if (href) return html`<a class="plain" href=${href} title=${text}>${text}</a>`;
  return html`<span class=${mono ? "mono" : undefined} title=${text}>${text}</span>`;
}

/** A reason, cut to two lines. @param {{text: string | null}} props */
export const Reason = ({ text }) => html`<span class="queues-reason" title=${text}>${text}</span>`;

const GROUPS_SHOWN = 8;

/** What an action would touch: how many there are of each kind. @param {{kinds: string[]}} props */
export function Tally({ kinds }) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const kind of kinds) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  const rows = [...counts].sort((a, b) => b[1] - a[1]);
  const rest = rows.slice(GROUPS_SHOWN).reduce((sum, [, count]) => sum + count, 0);
  return html`<ul class="queues-tally">
    ${rows.slice(0, GROUPS_SHOWN).map(([kind, count]) => html`<li key=${kind}><b>${count.toLocaleString("en")}</b><span class="clip" title=${kind}>${kind}</span></li>`)}
    ${rest > 0 && html`<li class="muted"><b>${rest.toLocaleString("en")}</b><span>more</span></li>`}
  </ul>`;
}
