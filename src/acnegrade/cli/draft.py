"""`acnegrade draft`."""

from typing import Annotated

from typer import Argument, Option

from acnegrade.cli.options import ConfigFiles

ROUGH = "The model has seen no boxes, so its own have one size"
GUESSED = ", and their number is only a guess"


def draft(
    photos: Annotated[int, Argument(min=1, help="How many photos to pick.")],
    model: Annotated[
        str | None, Option(help="Whose boxes. Without it: the first of `run` that finds lesions.")
    ] = None,
    configfile: ConfigFiles = None,
) -> None:
    """Pick photos to box, and export them with a model's boxes for Label Studio and CVAT."""
    from acnegrade.config.files import of_project
    from acnegrade.drafts.rounds import write_round
    from acnegrade.sheets.text import counted
    from acnegrade.workflow.load import load_config
    from acnegrade.workflow.study import Study

    made = write_round(Study(load_config(of_project(configfile))), model, photos)
    picked, boxes = (
        counted(len(made.drafts), "photo"),
        sum(len(draft.boxes) for draft in made.drafts),
    )
    print(f"Wrote {made.folder}: {picked}, with {boxes} model-labelled boxes by {made.model}.")
    if len(made.drafts) < photos:
        print("No more training photos are left to box.")
    if made.learnt != "boxes":
        print(f"{ROUGH}{GUESSED * (made.learnt == 'grades')}.")
    print(
        "Correct them in Label Studio or CVAT. Then save the tool's export beside your own files, "
        "add it to the cohort's `boxes`, and run again."
    )
