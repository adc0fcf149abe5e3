import { TopBar } from "./components/top-bar.js";
import {
  Boundary,
  Empty,
  ErrorState,
  html,
  Loading,
  Notice,
  Page,
  Prose,
  render,
  route,
  silence,
  Toasts,
  useEffect,
  useSession,
  useState,
  zone,
} from "./ui.js";

/** @param {{page: string} & import("./core/router.js").PageProps} props */
function LoadedPage({ page, params, query }) {
  const [{ View, error }, setLoaded] = useState(/** @type {{View?: unknown, error?: Error}} */ ({}));
  useEffect(() => {
    import(`./pages/${page}.js`).then(
      (module) => setLoaded({ View: module.default }),
      (fault) => {
        console.error(fault);
        setLoaded({ error: fault });
      },
    );
  }, [page]);
  // A browser remembers a failed import until the page is loaded again.
  if (error) return html`<${ErrorState} error=${error} retry=${() => location.reload()} />`;
  return View ? html`<${View} params=${params} query=${query} />` : html`<${Loading} />`;
}

function NoSuchPage() {
  return html`<${Page} title="Not found">
    <${Empty} title="The console has no page at this address" icon="question"><a href="#/">Go to the DAGs</a><//>
  <//>`;
}

function App() {
  const { path, page, section, params, query } = route.use();
  const session = useSession();
  const trouble = silence.use() ?? session.error?.message;
  zone.use();
  const toContent = () => document.querySelector("main")?.focus({ preventScroll: true });
  useEffect(() => {
    if (document.activeElement === document.body) toContent();
  }, [path]);
  return html`
    <button type="button" class="button skip" onClick=${toContent}>Skip to the content</button>
    <${TopBar} section=${section} caller=${session.data} />
    ${trouble && html`<${Notice} tone="warn"><${Prose} text=${trouble} /><//>`}
    <main key=${path} tabindex="-1">
      <${Boundary}>
        ${page ? html`<${LoadedPage} page=${page} params=${params} query=${query} />` : html`<${NoSuchPage} />`}
      <//>
    </main>
    <${Toasts} />`;
}

render(html`<${App} />`, /** @type {HTMLElement} */ (document.getElementById("app")));
