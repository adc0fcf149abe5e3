import {
  activeShortcuts,
  Button,
  Dialog,
  html,
  Icon,
  mayChange,
  navigate,
  refreshAll,
  theme,
  useShortcuts,
  useState,
  zone,
  zoneName,
} from "../ui.js";

const SECTIONS = [
  { id: "dags", label: "DAGs", href: "#/" },
  { id: "partitions", label: "Partitions", href: "#/partitions" },
  { id: "lineage", label: "Lineage", href: "#/lineage" },
  { id: "assets", label: "Assets", href: "#/assets" },
  { id: "backfills", label: "Backfills", href: "#/backfills" },
  { id: "queues", label: "Queues", href: "#/queues" },
];

/** @param {{onClose: () => void}} props */
function Help({ onClose }) {
  const moving = { keys: "← ↑ ↓ →", label: "Move in a table, grid or graph" };
  return html`<${Dialog} title="Keyboard shortcuts" wide onClose=${onClose}>
    <dl class="shortcuts">
      ${[...activeShortcuts(), moving].map(
        ({ keys, label }) =>
          html`<div><dt>${label}</dt><dd>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dd></div>`,
      )}
    </dl>
  <//>`;
}

/** @param {{section: string | null, caller?: {user: string, stack: string}}} props */
export function TopBar({ section, caller }) {
  const [helping, setHelping] = useState(false);
  useShortcuts([
    ...SECTIONS.map(({ id, label, href }) => ({
      keys: `g ${id[0]}`,
      label: `Go to ${label}`,
      run: () => navigate(href),
    })),
    { keys: "r", label: "Reload the data", run: refreshAll },
    { keys: "?", label: "Show this list", run: () => setHelping(true) },
  ]);
  return html`<header class="top-bar">
    <a class="brand" href="#/"><img src="/console/favicon.svg" alt="" width="22" height="22" />Stillair</a>
    <nav aria-label="Sections">
      ${SECTIONS.map(({ id, label, href }) => html`<a href=${href} aria-current=${id === section ? "page" : undefined}>${label}</a>`)}
    </nav>
    ${caller && html`<span class="stack-name clip" title="Stack ${caller.stack}, as ${caller.user}">${caller.stack}</span>`}
    ${mayChange.use() === false && html`<span class="badge tone-neutral"><${Icon} name="eye" />View only</span>`}
    <${Button} kind="quiet" small title="Times are in ${zoneName()}. Press to change." onClick=${zone.next}>
      ${zone.use() === "utc" ? "UTC" : "Local"}
    <//>
    <${Button} kind="quiet" icon="retry" label="Reload the data" onClick=${refreshAll} />
    <${Button} kind="quiet" icon=${theme.use()} label="Theme: ${theme.get()}" onClick=${theme.next} />
    <${Button} kind="quiet" icon="question" label="Keyboard shortcuts" onClick=${() => setHelping(true)} />
    ${helping && html`<${Help} onClose=${() => setHelping(false)} />`}
  </header>`;
}
