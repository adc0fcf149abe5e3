// Choosing the range of a calendar.

import { Button, html, now, Segmented, setQuery, useShortcuts, useState } from "../../ui.js";
import { around, LENGTHS, moved, shownRange } from "./ranges.js";

/** @typedef {import("./types.js").Calendar} Calendar */

const VIEWS = [
  { id: "calendar", label: "Calendar" },
  { id: "keys", label: "Keys" },
];

/** The value is applied on Enter, or when the input loses the focus. @param {{label: string, name: string, value: string, hint: string}} props */
function Bound({ label, name, value, hint }) {
  const [draft, setDraft] = useState(/** @type {string | null} */ (null));
  const apply = () => {
    if (draft !== null) setQuery({ [name]: draft.trim() });
    setDraft(null);
  };
  return html`<label class="cal-bound">
    <span class="muted">${label}</span>
    <input type="text" value=${draft ?? value} placeholder=${hint} title=${hint} maxlength="250" onChange=${apply}
      onInput=${(/** @type {Event} */ event) => setDraft(/** @type {HTMLInputElement} */ (event.target).value)} />
  </label>`;
}

/** With no `calendar`, as after a refusal, the range can still be mended. @param {{calendar?: Calendar, query: Record<string, string>}} props */
export function Toolbar({ calendar, query }) {
  const timed = calendar?.unit ? calendar : undefined;
  const shown = timed ? shownRange(timed) : { from: "", to: "" };
  /** @param {1 | -1} step */
  const move = (step) => timed && setQuery(moved(timed, step));
  useShortcuts([
    { keys: "[", label: "Earlier partitions", run: () => move(-1) },
    { keys: "]", label: "Later partitions", run: () => move(1) },
  ]);
  const isList = calendar && !timed;
  const hint = isList ? "Any key" : "Date or key";
  const next = calendar?.is_truncated && calendar.partitions.at(-1)?.partition_key;
  return html`<header class="cal-toolbar">
    ${
      timed &&
      html`<span class="row cal-steps">
        <${Button} icon="left" label="Earlier ([)" onClick=${() => move(-1)} />
        <${Button} icon="right" label="Later (])" onClick=${() => move(1)} />
      </span>`
    }
    <${Bound} label="From" name="from" value=${query.from ?? shown.from} hint=${hint} />
    <${Bound} label="To" name="to" value=${query.to ?? shown.to} hint=${hint} />
    ${timed && html`<${Lengths} calendar=${timed} selected=${query.key} />`}
    ${(query.from || query.to) && html`<${Button} kind="quiet" onClick=${() => setQuery({ from: null, to: null, key: null })}>${isList ? "All" : "Latest"}<//>`}
    ${next && html`<${Button} onClick=${() => setQuery({ from: next })}>Next keys<//>`}
    ${
      (timed || query.view || !calendar) &&
      html`<span class="push"><${Segmented} label="View" options=${VIEWS} value=${query.view ?? "calendar"}
        onChange=${(/** @type {string} */ id) => setQuery({ view: id === "keys" ? id : null, from: null, to: null })} /></span>`
    }
  </header>`;
}

/** Each size keeps the open partition in range, or else the present, or else the range's end. @param {{calendar: Calendar, selected?: string}} props */
function Lengths({ calendar, selected }) {
  const [first, last] = [calendar.first, calendar.last].map((end) => Date.parse(end ?? ""));
  const start = calendar.partitions.find((each) => each.partition_key === selected)?.start;
  const anchor = start ?? new Date(first <= now() ? Math.min(now(), last) : last).toISOString();
  const options = LENGTHS[calendar.unit ?? ""].map((length) => ({
    id: length.label,
    label: length.label,
    range: around(calendar, anchor, length),
  }));
  const { from, to } = shownRange(calendar);
  const current = options.find(({ range }) => range.from === from && range.to === to);
  return html`<${Segmented} label="Length" options=${options} value=${current?.id ?? ""}
    onChange=${(/** @type {string} */ id) => setQuery({ ...options.find((each) => each.id === id)?.range })} />`;
}
