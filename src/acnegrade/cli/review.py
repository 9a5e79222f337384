"""The command that serves the review page."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from acnegrade.cohorts.withdrawn import find_withdrawn, refuse_photo
from acnegrade.report.review_server import ReviewedFolder, create_server
from acnegrade.report.reviewed_tables import summary_sentences, update_tables
from acnegrade.store.output_folder import OutputFolder


def review(
    folder: Annotated[Path, Argument(help="The --out of `acnegrade grade`.")],
    reader: Annotated[str, Option(help="Who reads. Without it: the page asks.")] = "",
    blind: Annotated[
        bool,
        Option("--blind", help="Hide the arm, the visit and the model's answer from everyone."),
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, show_default="a free one")] = 0,
) -> None:
    """Check and correct a folder's grades in your browser. Stop it with Ctrl+C."""
    OutputFolder(folder).recover()
    reviewed = ReviewedFolder(folder)
    withdrawn = find_withdrawn([folder])
    for photo in reviewed.graded().photos:
        refuse_photo(withdrawn, photo.sha256, photo.grade.image)
    reviewed.update_soon()  # an earlier sitting may have been killed
    server, address = create_server(reviewed, port, reader, blind)
    print(f"Open {address}")
    print(
        f"Each action is saved at once in {reviewed.corrections.path}. Stop with Ctrl+C.",
        flush=True,
    )
    try:
        server.serve_forever()  # it returns at Ctrl+C
    finally:
        reviewed.close()
        if summary := update_tables(folder):
            print(*summary_sentences(summary), sep="\n")
