import { useLayoutEffect, useRef } from "../vendor/preact.js";

/** @typedef {{keys: string, label: string, run: () => void}} Shortcut "r", or a sequence such as "g d". */

const SEQUENCE_WAIT = 1_500;

/** @type {Set<{current: Shortcut[]}>} */
const registered = new Set();
let previous = { key: "", at: 0 };

export const activeShortcuts = () => [...registered].flatMap((each) => each.current);

/** The shortcuts work, and are listed under `?`, while the component is shown. @param {Shortcut[]} shortcuts */
export function useShortcuts(shortcuts) {
  const latest = useRef(shortcuts);
  latest.current = shortcuts;
  useLayoutEffect(() => {
    registered.add(latest);
    return () => void registered.delete(latest);
  }, []);
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = "input:not([type=checkbox], [type=radio]), textarea, select";
  if (document.activeElement?.matches(typing) || document.querySelector("dialog[open]")) return;
  const sequence = event.timeStamp - previous.at < SEQUENCE_WAIT ? `${previous.key} ${event.key}` : null;
  const all = activeShortcuts();
  const found = all.find(({ keys }) => keys === sequence) ?? all.find(({ keys }) => keys === event.key);
  previous = { key: found ? "" : event.key, at: event.timeStamp };
  if (!found) return;
  event.preventDefault();
  found.run();
});
