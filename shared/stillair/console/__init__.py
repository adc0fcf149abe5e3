"""The console's files, and how they are served: by `local/site.py` on loopback, or by the API's function.

`static/` is served as it is: ES modules on Preact and htm, with dagre for graphs. `ui.js` exports what
pages share, and `core/router.js` lists the pages. The content security policy allows no inline script and
no other origin. The hosted console starts at `boot.js`, and `core/preload.js` fetches a page's files by
following its imports and `loadStyles` calls, so call `preload` before any new `import()`.

- `make lint-console` runs Biome, and TypeScript on the JSDoc types. `make format-console` makes Biome's
  fixes.
- `python -m tests.showcase serve` serves a stack with something on every page. `--large` has 1,000 DAGs.
- `make screenshots` saves each page and dialog of `tests/showcase/pictures.py` in `.screenshots/`, renews
  `docs/console.png`, and fails if one is wider than the screen. `LARGE=1` takes the large stack.
- `make vendor` bundles `static/vendor/` from the versions that are locked in `requirements/console/`.
"""
