// This exports all that pages share, except the graph, which loads only where it is drawn.
export * from "./components/bar.js";
export * from "./components/code.js";
export * from "./components/controls.js";
export * from "./components/dialog.js";
export * from "./components/feedback.js";
export * from "./components/icons.js";
export * from "./components/page.js";
export * from "./components/states.js";
export * from "./components/table.js";
export * from "./components/time.js";
export * from "./components/toasts.js";
export * from "./core/api.js";
export * from "./core/files.js";
export * from "./core/format.js";
export * from "./core/polling.js";
export * from "./core/preferences.js";
export {
  dagLink,
  link,
  linkHere,
  navigate,
  route,
  runLink,
  setQuery,
  taskLink,
} from "./core/router.js";
export * from "./core/session.js";
export * from "./core/shortcuts.js";
export * from "./core/styles.js";
export * from "./vendor/preact.js";
