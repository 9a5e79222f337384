"""`acnegrade export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from acnegrade.cli.options import runtime_for
from acnegrade.progress import Progress


def export(
    bundle: Annotated[Path, Argument(help="The folder of a bundle.")],
    out: Annotated[Path, Option(help="A new folder, for the export.")],
    precision: Annotated[
        Literal["fp32", "int8"] | None,
        Option(
            help="Of the encoders. int8 is smaller and faster, and changes a few grades.",
            show_default="the bundle's own",
            case_sensitive=False,
        ),
    ] = None,
) -> None:
    """Write a bundle whose networks are ONNX. It grades with no torch and no network."""
    runtime = runtime_for(None, "cpu")
    Progress.style = "bar"
    from acnegrade.bundles.exporting import change_of_precision, export_bundle
    from acnegrade.grading.assessor import open_automatic

    original = open_automatic(bundle)
    export_bundle(original, out, runtime, precision)
    megabytes = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
    precisions = (opened.blueprint.precisions for opened in (original, open_automatic(out)))
    outcome = change_of_precision(*precisions) or "It gives the original's answers on its probe."
    print(f"Exported to {out} ({megabytes:,.0f} MB). {outcome}")
