// Moving and sizing a calendar's range, in whole days, months or years.

import { DAY, isoDate, wallClock } from "./walls.js";

/**
 * @typedef {import("./types.js").Calendar} Calendar
 * @typedef {{from: string, to: string}} Range
 * @typedef {{label: string, days?: number, months?: number}} Length
 */

/** @type {Length} */
const YEAR = { label: "Year", months: 12 };
/** @type {Length} */
const MONTH = { label: "Month", months: 1 };
/** @type {Length} */
const DECADE = { label: "10 years", months: 120 };

/** Each unit's first size is used for a range that is made to show one partition. @type {Record<string, Length[]>} */
export const LENGTHS = {
  minute: [
    { label: "Day", days: 1 },
    { label: "3 days", days: 3 },
  ],
  hour: [{ label: "Week", days: 7 }, MONTH, YEAR],
  day: [MONTH, { label: "Quarter", months: 3 }, YEAR],
  week: [YEAR, DECADE],
  month: [YEAR, DECADE],
  quarter: [DECADE],
  year: [DECADE],
};

/** @param {Calendar} calendar @param {string | null} instant */
const wallOf = (calendar, instant) => wallClock(calendar.timezone ?? "UTC")(instant ?? "");
/** @param {Date} wall */
const dayNumber = (wall) => Math.floor(wall.getTime() / DAY);
/** @param {Date} wall */
const monthNumber = (wall) => wall.getUTCFullYear() * 12 + wall.getUTCMonth();

/** @param {number} first @param {number} count @returns {Range} */
const days = (first, count) => ({
  from: isoDate(new Date(first * DAY)),
  to: isoDate(new Date((first + count - 1) * DAY)),
});

/** @param {number} first @param {number} count @returns {Range} */
const months = (first, count) => ({
  from: isoDate(new Date(Date.UTC(Math.floor(first / 12), first % 12, 1))),
  to: isoDate(new Date(Date.UTC(Math.floor(first / 12), (first % 12) + count, 0))),
});

/** A week that reaches into a month stands for that month's start. @param {Calendar} calendar */
function ends(calendar) {
  const [first, last] = [wallOf(calendar, calendar.first), wallOf(calendar, calendar.last)];
  const sunday = new Date(first.getTime() + 6 * DAY);
  const reachesOver = calendar.unit === "week" && monthNumber(sunday) > monthNumber(first);
  return [reachesOver ? new Date(sunday.setUTCDate(1)) : first, last];
}

/** @param {Calendar} calendar @returns {Range} */
export function shownRange(calendar) {
  const [from, to] = ends(calendar).map(isoDate);
  return { from, to };
}

/** The range that follows, or with -1 the one before. @param {Calendar} calendar @param {1 | -1} step */
export function moved(calendar, step) {
  const [first, last] = ends(calendar);
  const isWholeMonths = first.getUTCDate() === 1 && new Date(last.getTime() + DAY).getUTCDate() === 1;
  if (!isWholeMonths && ["minute", "hour"].includes(calendar.unit ?? "")) {
    const count = dayNumber(last) - dayNumber(first) + 1;
    return days(dayNumber(first) + step * count, count);
  }
  const count = monthNumber(last) - monthNumber(first) + 1;
  return months(monthNumber(first) + step * count, count);
}

/** The week, month or the like that holds an instant. @param {Calendar} calendar @param {string} instant @param {Length} length */
export function around(calendar, instant, length) {
  const wall = wallOf(calendar, instant);
  if (length.months) return months(monthNumber(wall) - (monthNumber(wall) % length.months), length.months);
  const count = length.days ?? 1;
  // Day 4 since 1970 was a Monday.
  return days(dayNumber(wall) - ((((dayNumber(wall) - 4) % count) + count) % count), count);
}
