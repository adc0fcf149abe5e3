import { classes } from "../core/format.js";
import { html, useMemo } from "../vendor/preact.js";
import { CopyButton } from "./controls.js";

// Past this, the browser would spend seconds on the colours.
const COLOURED_CHARACTERS = 200_000;

/** A match's group names its class. @type {Record<string, RegExp>} */
const TOKENS = {
  json: /(?<key>"(?:[^"\\]|\\.)*"(?=:))|(?<string>"(?:[^"\\]|\\.)*")|(?<number>-?\d[\d.e+-]*)|(?<word>true|false|null)/g,
  python:
    /(?<comment>#.*)|(?<string>"""[\s\S]*?"""|'''[\s\S]*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?<key>@[\w.]+)|(?<number>\b\d[\d._]*)|\b(?<word>and|as|assert|async|await|class|def|elif|else|except|finally|for|from|if|import|in|is|lambda|not|or|pass|raise|return|try|while|with|yield|None|True|False)\b/g,
  yaml: /(?<comment>(?<!\S)#.*)|(?<string>"(?:[^"\\\n]|\\.)*"|'[^'\n]*')|(?<key>(?<!\S)[\w.-]+(?=:\s))/g,
};

/** @param {string} text @param {string} [language] */
function coloured(text, language) {
  if (!language || !TOKENS[language] || text.length > COLOURED_CHARACTERS) return text;
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS[language])) {
    const kind = Object.keys(match.groups ?? {}).find((name) => match.groups?.[name]);
    parts.push(text.slice(end, match.index), html`<span class="token-${kind}">${match[0]}</span>`);
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

/** Long lines wrap, unless they are `numbered`. @param {{text: string, language?: string, numbered?: boolean, label?: string}} props */
export function Code({ text, language, numbered, label }) {
  const content = useMemo(() => coloured(text, language), [text, language]);
  const numbers = numbered && Array.from(text.trimEnd().split("\n"), (_, i) => i + 1).join("\n");
  return html`<div class=${classes("code", numbered && "numbered")} role="group" aria-label=${label}>
    ${numbers && html`<pre class="line-numbers" aria-hidden="true">${numbers}</pre>`}
    <pre>${content}</pre>
    <${CopyButton} text=${text} />
  </div>`;
}

/** @param {{value: unknown, label?: string}} props */
export function Json({ value, label }) {
  return html`<${Code} text=${JSON.stringify(value ?? null, null, 2)} language="json" label=${label} />`;
}
