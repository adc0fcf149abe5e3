import htm from "htm";
import { h } from "preact";

export * from "preact";
export * from "preact/hooks";
export const html = /** @type {(strings: TemplateStringsArray, ...values: unknown[]) => import("preact").VNode} */ (
  htm.bind(h)
);
