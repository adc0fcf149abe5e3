import { useLayoutEffect, useState } from "../vendor/preact.js";

/**
 * A value that lives outside any component. One that calls `use()` is drawn again when it changes.
 * @template T
 * @param {T} value
 */
export function signal(value) {
  /** @type {Set<() => void>} */
  const listeners = new Set();
  /** @param {() => void} listener */
  const subscribe = (listener) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  return {
    subscribe,
    get: () => value,
    /** @param {T} next */
    set(next) {
      if (Object.is(next, value)) return;
      value = next;
      for (const listener of [...listeners]) listener();
    },
    use() {
      const [, redraw] = useState({});
      useLayoutEffect(() => subscribe(() => redraw({})), []);
      return value;
    },
  };
}
