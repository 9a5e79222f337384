"""A trial's schedule of visits, as a table and as the axis of its plots."""

from acnegrade.blocks import Table, cell
from acnegrade.cohorts.schedule import ANALYSED, BASELINE
from acnegrade.cohorts.windows import RULE
from acnegrade.errors import some
from acnegrade.store.records import Record


def schedule_table(result: Record) -> Table:
    visits = result.get("schedule", [])
    rows = [
        {
            "Visit": visit["visit"],
            "Role": visit["role"],
            "Day": cell(None) if visit["day"] is None else visit["day"],
            "Window": " to ".join(map(str, visit["window"] or ["-"])),
            "Subjects": visit["subjects"],
            "Settled by": visit["settled_by"],
            "Written as": some(visit["names"], most=3),
        }
        for visit in visits
    ]
    rule = f" {RULE}" * any(visit["window"] for visit in visits)
    return Table.from_rows("schedule", f"The schedule of visits.{rule}", rows)


def visit_times(result: Record) -> dict[str, float]:
    """Place the visits in days from the baseline where all are known, and otherwise evenly."""
    days = [visit["day"] for visit in result["schedule"] if visit["role"] in (BASELINE, ANALYSED)]
    in_days = None not in days and days == sorted(set(days))
    times = [day - days[0] for day in days] if in_days else range(len(days))
    return dict(zip(result["visits"], times, strict=True))
