"""Printing what a local run would cost on AWS."""

from rich.text import Text

from stillair.cli.render.terminal import cell, plain, print_table, say
from stillair.local.costs import rates
from stillair.local.costs.quotes import Quote


def print_quote(quote: Quote) -> None:
    columns = {"These runs": quote.dollars, "An idle month": quote.idle_month_dollars}
    if quote.month:
        columns["A month in all"] = quote.month.dollars
    rows = [
        [service, *(_money(column.get(service, 0)) for column in columns.values())]
        for service in quote.idle_month_dollars
        if any(column.get(service) for column in columns.values())
    ]
    rows.append(["Total", *(_money(sum(column.values())) for column in columns.values())])
    print_table("Estimated cost on AWS", ["Service", *columns], rows)

    seconds = quote.assumed_task_seconds
    duration = "as long as it took here" if seconds is None else f"{seconds:g} s (--task-seconds)"
    notes = [
        f"{quote.tries:,} tries, each taken to last {duration}.",
        f"{sum(quote.requests.values()):,} requests, {quote.read_units:,.0f} read and "
        f"{quote.write_units:,.0f} write units, {quote.invocations:,} invocations.",
    ]
    if month := quote.month:
        period = f"{cell(month.measured_from)} to {cell(month.measured_until)}"
        notes.append(f"The month repeats the work from {period}: about {month.tries:,.0f} tries.")
        if month.left_out:
            busy = _money(rates.HOURS_A_MONTH * 3600 * rates.GB_SECOND)
            notes.append(
                f"Not run, and not counted, as they are @continuous: {', '.join(month.left_out)}. "
                f"Each worker that they keep busy adds {busy} a month."
            )
    notes.append("Prices are us-east-1's, with no free tier. What your tasks call is not included.")
    for note in notes:
        say(Text(plain(note), "dim"))


def _money(amount: float) -> str | None:
    if not amount:
        return None
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.6f}"
