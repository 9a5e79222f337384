"""Exporting a bundle: the same files, with ONNX graphs in place of the networks' weights.

The probe runs every network of a bundle, so whatever it runs is what is written. No method or
detector has to know of exports.
"""

import shutil
from pathlib import Path

from acnegrade import __version__
from acnegrade.errors import UserError, first_line
from acnegrade.features.encoder import DESCRIPTION_FILE
from acnegrade.inference.bundle import CARD_FILE, EDITABLE, Bundle, load_encoder, write_manifest
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.packing import new_bundle, read_card
from acnegrade.inference.probe import check_probes, drawn_probe, write_probes
from acnegrade.networks.network import Calls, recorded
from acnegrade.networks.tracing import empty_weights, write_graph
from acnegrade.progress import Progress
from acnegrade.report.written_card import PRECISION, Part, WrittenCard
from acnegrade.runtime import Runtime
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import stamped


def export_bundle(
    bundle: Bundle, out: Path, runtime: Runtime, precision: str | None = None
) -> None:
    """It appears only once it has given the answers of the original, on the probe."""
    if bundle.exported:
        raise UserError(f"{bundle.folder}: is an export already. Copy it as it is.")
    trained_in = bundle.blueprint.precisions
    bundle = bundle.in_precision(precision or "fp32", instead_of=None if precision else "bf16")
    numbers, probe = bundle.folds(), drawn_probe()
    folds = [FrozenFold(bundle, number, runtime) for number in numbers]
    with new_bundle(out) as folder:
        check_probes(folds)
        places = _copy_files(bundle, folder, runtime)
        if change := change_of_precision(trained_in, bundle.blueprint.precisions):
            card = WrittenCard.from_markdown(read_card(bundle)).led_by(
                [Part(PRECISION, "", change)]
            )
            (folder / CARD_FILE).write_text(str(card), encoding="utf-8")
        with recorded() as calls:
            write_probes(probe, folds, folder)
            if bundle.blueprint.method.inputs().global_head:
                activation_map(probe, folds)
        _write_networks(calls, places)
        made = stamped("export", {"exported_by": f"acnegrade {__version__}"})
        write_manifest(folder, bundle.manifest | made)
        exported = Bundle.open(folder)
        check_probes([FrozenFold(exported, number, runtime) for number in numbers])


def change_of_precision(trained_in: set[str], exported_in: set[str]) -> str:
    if trained_in == exported_in:
        return ""
    before, after = (" and ".join(sorted(precisions)) for precisions in (trained_in, exported_in))
    return (
        f"The encoders of this export run in {after}, but the model was trained and scored in "
        f"{before}. A few grades will differ, and it may defer more often. `acnegrade evaluate` "
        "measures that."
    )


def _copy_files(bundle: Bundle, folder: Path, runtime: Runtime) -> dict[Path, set[Path]]:
    """Returns where each file belongs. Two encoders may have loaded the same weights."""
    names = [name for name in EDITABLE if (bundle.folder / name).is_file()]
    names += [name for name in bundle.hashes("encoders/") if name.endswith(DESCRIPTION_FILE)]
    places = {bundle.folder / name: {folder / name} for name in names}
    for number in bundle.folds():
        files = bundle.files_of(number).items()
        places |= {path: {folder / f"folds/{number}" / name} for name, path in files}
    for source, [place] in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, place)
    for frozen in bundle.blueprint.encoders:
        weights = load_encoder(bundle, frozen, runtime).weights
        places.setdefault(weights, set()).add(folder / "encoders" / frozen.name / WEIGHTS_FILE)
    return places


def _write_networks(calls: Calls, places: dict[Path, set[Path]]) -> None:
    progress = Progress("networks", len(calls), unit="network")
    for network, example in calls.items():
        for place in places[network.weights[0]]:
            try:
                write_graph(network.build(), example, network.graph_beside(place))
            except RuntimeError as error:
                raise UserError(
                    f"{place.parent.name}/{place.name}: torch cannot write its network "
                    f"`{network.name}` as ONNX ({first_line(error)})."
                ) from error
        progress.advance()
    for weights in {file for network in calls for file in network.weights}:
        for place in places[weights]:
            empty_weights(place)
