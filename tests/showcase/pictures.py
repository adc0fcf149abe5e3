"""Screenshots of the showcase's pages."""

import shutil
from urllib.parse import quote

from playwright.sync_api import expect, sync_playwright

from tests.showcase.filling import FAILED_RUN, MARKUP_RUN

PAGES = {
    "home": "/",
    **{
        f"dag-{tab}": f"/dags/orders_nightly?tab={tab}"
        for tab in ("grid", "graph", "runs", "source", "versions", "details", "changes")
    },
    "dag-markup": f"/dags/partner_export?run={quote(MARKUP_RUN, safe='')}",
    "dag-late": "/dags/supplier_stock",
    "dag-unrun": "/dags/churn_model",
    "task": f"/dags/orders_nightly/runs/{quote(FAILED_RUN)}/tasks/check_totals",
    "partitions": "/partitions?dag=sessions_daily&key=2026-03-09",
    **{name: f"/{name}" for name in ("lineage", "assets", "backfills", "queues")},
}
LARGE_PAGES = {
    "large-search": "/?q=warehouse",
    "large-grid": "/dags/warehouse_flat?tab=grid",
    "large-graph": "/dags/warehouse_flat?tab=graph",
    "large-groups": "/dags/warehouse_models?tab=graph",
}
PATIENCE = 60_000


def photograph(endpoint, pages, folder, themes=("light", "dark"), width=1360):
    """Returns the errors that the pages logged."""
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, address in pages.items():
            page = browser.new_page(viewport={"width": width, "height": 820})
            page.on("pageerror", lambda error, name=name: errors.append(f"{name}: {error}"))
            page.on("console", lambda m, name=name: m.type == "error" and errors.append(f"{name}: {m.text}"))
            page.goto(f"{endpoint}/#{address}", wait_until="networkidle", timeout=PATIENCE)
            expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=PATIENCE)
            for theme in themes:
                page.emulate_media(color_scheme=theme)
                page.screenshot(path=folder / f"{name}-{theme}.png")
            page.close()
    return errors
