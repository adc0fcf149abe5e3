import { html, loadStyles } from "../ui.js";
import { Overview } from "./partitions/overview.js";
import { SubjectPage } from "./partitions/subject.js";

await Promise.all(["shared", "calendar", "grid"].map((name) => loadStyles(`pages/partitions/${name}.css`)));

/** @param {import("../core/router.js").PageProps} props */
export default function Partitions({ query }) {
  const name = query.dag || query.asset;
  if (!name) return html`<${Overview} query=${query} />`;
  const kind = query.dag ? "dag" : "asset";
  return html`<${SubjectPage} key=${`${kind}:${name}`} subject=${{ kind, name }} query=${query} />`;
}
