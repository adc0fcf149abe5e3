import { html } from "../vendor/preact.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";

/** Strokes on a 16 by 16 grid. @type {Record<string, string>} */
const PATHS = {
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  play: "M5 3.25v9.5L12.5 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M3.25 3.5v9M6.75 3.5v9L13.5 8z",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  dots: "M3.25 8h.5M7.75 8h.5M12.25 8h.5",
  retry: "M13 8a5 5 0 1 1-1.6-3.67M12.25 1.75v3.25H9",
  skip: "M3.5 4l4 4-4 4M8.5 4l4 4-4 4",
  blocked: "M2.5 8h7M6.5 5l3 3-3 3M13 3.5v9",
  dash: "M5 8h6",
  circle: "M8 4.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7",
  ban: `${RING}M3.75 12.25l8.5-8.5`,
  hourglass: "M4 2.5h8M4 13.5h8M5 2.5c0 5 6 6 6 11M11 2.5c0 5-6 6-6 11",
  warning: "M8 2.25l6.25 11H1.75zM8 6.75v2.5M8 11.25v.01",
  info: `${RING}M8 7.5V11M8 5.1v.01`,
  question: "M5.5 5.75a2.5 2.5 0 1 1 3.75 2.17C8.5 8.35 8 8.8 8 9.75M8 12.75v.01",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5l3.25 3.25",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  down: "M3.5 6L8 10.5 12.5 6",
  up: "M3.5 10L8 5.5l4.5 4.5",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  calendar: "M2.5 3.5h11v10h-11zM2.5 6.75h11M5.5 2v2.5M10.5 2v2.5",
  asset: "M3 4c0-2.4 10-2.4 10 0S3 6.4 3 4v8c0 2.4 10 2.4 10 0V4M3 8c0 2.4 10 2.4 10 0",
  dag: "M1.75 6h4v4h-4zM10.25 2h4v4h-4zM10.25 10h4v4h-4zM5.75 8H8M10.25 4H8v8h2.25",
  layers: "M8 2l6 3.25L8 8.5 2 5.25zM2 9.75L8 13l6-3.25",
  download: "M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M3 13.5h10",
  trash: "M2.75 4.5h10.5M6 4.5v-2h4v2M4.25 4.5l.5 9h6.5l.5-9",
  send: "M14 2L2 7l4.75 2.25L9 14zM14 2L6.75 9.25",
  eye: "M1.5 8C4.5 2.5 11.5 2.5 14.5 8c-3 5.5-10 5.5-13 0M8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3",
  system: "M2 3h12v8H2zM5.5 13.75h5",
  light:
    "M8 5.25a2.75 2.75 0 1 0 0 5.5 2.75 2.75 0 0 0 0-5.5M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  dark: "M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a5 5 0 0 0 7 7",
};

/** @param {{name: string}} props */
export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name] ?? PATHS.circle} /></svg>`;
}
