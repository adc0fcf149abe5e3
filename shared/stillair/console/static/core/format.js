import { zone } from "./preferences.js";
import { now } from "./session.js";

/** @typedef {string | number | Date} Moment */

/** @type {[string, number][]} */
const UNITS = [
  ["y", 365 * 86400],
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** "2026-03-01 14:05:09", in the zone that the user chose. @param {Moment} moment */
export function formatTime(moment, { seconds = true } = {}) {
  const time = new Date(moment);
  if (Number.isNaN(time.getTime())) return String(moment);
  const shift = zone.get() === "utc" ? 0 : time.getTimezoneOffset() * 60_000;
  return new Date(time.getTime() - shift)
    .toISOString()
    .slice(0, seconds ? 19 : 16)
    .replace("T", " ");
}

export const zoneName = () =>
  zone.get() === "utc" ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;

/** "0.4s", "3m 5s", "2d 4h". @param {number | null | undefined} seconds */
export function formatDuration(seconds, { parts = 2 } = {}) {
  if (seconds == null) return "–";
  if (seconds < 0.095) return seconds > 0 ? "<0.1s" : "0s";
  if (seconds < 9.95) return `${seconds.toFixed(1)}s`;
  let left = Math.round(seconds);
  const first = UNITS.findIndex(([, size]) => size <= left);
  const words = UNITS.slice(first, first + parts).map(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count ? `${count}${unit}` : "";
  });
  return words.join(" ").trim();
}

/** "5m ago" or "in 2h", by the stack's clock. @param {Moment} moment */
export function formatRelative(moment) {
  const seconds = (new Date(moment).getTime() - now()) / 1000;
  if (Math.abs(seconds) < 10) return "just now";
  const span = formatDuration(Math.abs(seconds), { parts: 1 });
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

/** With no `end`, the time is counted up to now. @param {Moment | null} [start] @param {Moment | null} [end] */
export function secondsBetween(start, end) {
  if (!start) return null;
  return Math.max(0, ((end ? new Date(end).getTime() : now()) - new Date(start).getTime()) / 1000);
}

/** "1 run", "1,200 runs". @param {number} count @param {string} one */
export const plural = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** "up_for_retry" as "Up for retry". @param {string} name */
export const sentence = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {string} taskId @param {number | null} mapIndex */
export const instanceName = (taskId, mapIndex) => ((mapIndex ?? -1) < 0 ? taskId : `${taskId}[${mapIndex}]`);

/** A role's session, which names the person, comes before the role. @param {string} arn */
export function shortName(arn) {
  const [, role, session] = arn.match(/:assumed-role\/(.+)\/(.+)$/) ?? [];
  return role ? `${session} as ${role}` : arn.split(":").at(-1);
}

/** The class names that are not false. @param {unknown[]} names */
export const classes = (...names) => names.filter(Boolean).join(" ");
