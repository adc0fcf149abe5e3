import { ApiError, silence } from "../core/api.js";
import { link, route } from "../core/router.js";
import { html, useErrorBoundary } from "../vendor/preact.js";
import { Button } from "./controls.js";
import { Icon } from "./icons.js";

/** A message of Stillair's, in which `backticks` mark code. @param {{text: string}} props */
export function Prose({ text }) {
  return text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? html`<code>${part}</code>` : part));
}

/** @param {{label?: string}} props */
export function Loading({ label = "Loading…" }) {
  return html`<div class="loading" aria-busy="true"><span class="spinner"></span>${label}</div>`;
}

/** @param {{title: string, icon?: string, children?: unknown}} props */
export function Empty({ title, icon = "info", children }) {
  return html`<div class="empty"><${Icon} name=${icon} /><strong>${title}</strong>${children && html`<div>${children}</div>`}</div>`;
}

/** @param {{tone?: "neutral" | "active" | "good" | "warn" | "bad", children: unknown}} props */
export function Notice({ tone = "neutral", children }) {
  const icon = tone === "good" ? "check" : tone === "warn" || tone === "bad" ? "warning" : "info";
  return html`<div class="notice tone-${tone}" role=${tone === "bad" ? "alert" : undefined}>
    <${Icon} name=${icon} /><div>${children}</div>
  </div>`;
}

/** @param {{error: Error, retry?: () => void}} props */
export function ErrorState({ error, retry }) {
  const status = error instanceof ApiError ? error.status : 0;
  const title = { 403: "Not allowed", 404: "Not found" }[status] ?? "This could not be shown";
  // If the link itself is at fault, trying again cannot help.
  const { path, query } = route.get();
  const isLinksFault = status === 422 && Object.keys(query).length > 0;
  return html`<div role="alert"><${Empty} title=${title} icon="warning">
    <p class="lines"><${Prose} text=${error.message} /></p>
    ${isLinksFault ? html`<${Button} href=${link(path)}>Reset the view<//>` : retry && html`<${Button} icon="retry" onClick=${retry}>Try again<//>`}
  <//></div>`;
}

/**
 * Calls its child with the data, once there is some. Data that could not be renewed stays, under a warning.
 * @template T
 * @param {{of: import("../core/polling.js").Loaded<T>, children: (data: T) => unknown}} props
 */
export function Await({ of: { data, error, reload }, children }) {
  const isSaid = silence.use() === error?.message;
  if (data === undefined)
    return error ? html`<${ErrorState} error=${error} retry=${reload} />` : html`<${Loading} />`;
  return html`${error && !isSaid && html`<${Notice} tone="warn">This may be out of date. <${Prose} text=${error.message} /><//>`}${children(data)}`;
}

/** An error in one of the children stops only the children, not the page. @param {{children: unknown}} props */
export function Boundary({ children }) {
  const [error, reset] = useErrorBoundary((fault) => console.error(fault));
  return error ? html`<${ErrorState} error=${error} retry=${reset} />` : children;
}
