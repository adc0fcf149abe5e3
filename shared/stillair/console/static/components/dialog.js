import { refreshAll, useLoad } from "../core/polling.js";
import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { ActionButton, Button } from "./controls.js";
import { Loading, Notice, Prose } from "./feedback.js";

const TYPING_PAUSE = 250;

/**
 * Open for as long as it is drawn. Focus goes to an `autofocus` element, and back afterwards.
 * @param {{title: string, onClose: () => void, onSubmit?: () => void, footer?: unknown, wide?: boolean, children: unknown}} props
 */
export function Dialog({ title, onClose, onSubmit, footer, wide, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const titleId = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  /** @param {(() => void) | undefined} action */
  const instead = (action) => (/** @type {Event} */ event) => {
    event.preventDefault();
    event.stopPropagation();
    action?.();
  };
  // One that gives way to another dialog hears of its own closing afterwards.
  const onClosed = () => element.current?.isConnected && onClose();
  return html`<dialog ref=${element} class=${wide ? "wide" : undefined} aria-labelledby=${titleId}
    onCancel=${instead(onClose)} onClose=${onClosed}>
    <form onSubmit=${instead(onSubmit)}>
      <h2 id=${titleId}>${title}</h2>
      <div class="dialog-body">${children}</div>
      <footer>${footer ?? html`<${Button} onClick=${onClose}>Close<//>`}</footer>
    </form>
  </dialog>`;
}

/**
 * Shows what a change would touch, and makes it only once that is on screen for the form as it stands.
 * @template P, R
 * @param {object} props
 * @param {string} props.title
 * @param {unknown} [props.children] The form.
 * @param {(() => Promise<P>) | null} [props.preview] The dry run. Null while the form is not ready for one.
 * @param {unknown[]} [props.deps] What the preview depends on.
 * @param {(preview: P) => unknown} [props.renderPreview]
 * @param {boolean | ((preview: P) => boolean)} [props.canConfirm]
 * @param {(preview: P) => Promise<R>} props.confirm
 * @param {string | ((preview: P | undefined) => string)} props.confirmLabel
 * @param {(result: R) => void} [props.onDone]
 * @param {() => void} props.onClose
 * @param {string} [props.closeLabel] Where "Cancel" could be taken for the change itself.
 * @param {boolean} [props.danger]
 * @param {boolean} [props.wide]
 */
export function ConfirmDialog(props) {
  const { preview, deps = [], canConfirm = true, confirmLabel, onClose } = props;
  const form = JSON.stringify(deps);
  const [settled, setSettled] = useState(form);
  const [attempt, setAttempt] = useState(/** @type {{busy?: boolean, error?: Error}} */ ({}));
  useEffect(() => {
    setAttempt(({ busy }) => ({ busy }));
    const timer = setTimeout(() => setSettled(form), TYPING_PAUSE);
    return () => clearTimeout(timer);
  }, [form]);
  const dryRun = useLoad(preview && settled === form ? preview : null, [form], { once: true });
  const shown = /** @type {P} */ (dryRun.data);
  const previewed = preview === undefined || (shown !== undefined && !dryRun.error);
  const ready =
    previewed && !attempt.busy && (typeof canConfirm === "function" ? canConfirm(shown) : canConfirm);

  const submit = async () => {
    if (!ready) return;
    setAttempt({ busy: true });
    try {
      const result = await props.confirm(shown);
      onClose();
      props.onDone?.(result);
      refreshAll();
    } catch (error) {
      setAttempt({ error: /** @type {Error} */ (error) });
    }
  };
  const error = attempt.error ?? dryRun.error;
  const footer = html`
    <${Button} onClick=${onClose}>${props.closeLabel ?? "Cancel"}<//>
    <${ActionButton} type="submit" kind=${props.danger ? "danger" : "primary"} disabled=${!ready} aria-busy=${attempt.busy}>
      ${typeof confirmLabel === "function" ? confirmLabel(shown) : confirmLabel}
    <//>`;
  return html`<${Dialog} title=${props.title} wide=${props.wide} onClose=${onClose} onSubmit=${submit} footer=${footer}>
    ${props.children}
    ${
      preview &&
      !dryRun.error &&
      html`<section class="preview" aria-label="What this will do" aria-live="polite">
        ${previewed ? props.renderPreview?.(shown) : html`<${Loading} label="Working out what this would touch…" />`}
      </section>`
    }
    ${error && html`<${Notice} tone="bad"><span class="lines"><${Prose} text=${error.message} /></span><//>`}
  <//>`;
}

/** An `ActionButton` that opens a dialog. @param {import("./controls.js").ButtonProps & {dialog: (close: () => void) => unknown}} props */
export function DialogButton({ dialog, ...button }) {
  const [open, setOpen] = useState(false);
  return html`<${ActionButton} aria-haspopup="dialog" onClick=${() => setOpen(true)} ...${button} />${open && dialog(() => setOpen(false))}`;
}
