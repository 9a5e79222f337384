"""Exporting a bundle: the same files, with ONNX graphs in place of the networks' weights.

The probe runs every network of a bundle, so whatever it runs is what is written. No method or
detector has to know of exports.
"""

from pathlib import Path

from acnegrade import __version__
from acnegrade.errors import UserError, first_line
from acnegrade.inference.bundle import EDITABLE, Bundle, load_encoder, write_manifest
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.packing import copy_file
from acnegrade.inference.probe import check_probes, drawn_probe, write_probes
from acnegrade.networks.network import Calls, recorded
from acnegrade.networks.tracing import empty_weights, write_graph
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import with_format


def export_bundle(
    bundle: Bundle, folder: Path, runtime: Runtime, precision: str | None = None
) -> Bundle:
    """Write the export into the folder, and check that it gives the same answers on the probe."""
    if bundle.exported:
        raise UserError(f"{bundle.folder}: is an export already. Copy it as it is.")
    bundle = bundle.in_precision(precision or "fp32", instead_of=None if precision else "bf16")
    numbers, probe = bundle.folds(), drawn_probe()
    folds = [FrozenFold(bundle, number, runtime) for number in numbers]
    check_probes(folds)
    places = _copy_files(bundle, folder, runtime)
    with recorded() as calls:
        write_probes(probe, folds, folder)
        if bundle.config.method.inputs().global_head:
            activation_map(probe, folds)
    _write_networks(calls, places)
    made = with_format("export", {"exported_by": f"acnegrade {__version__}"})
    write_manifest(folder, bundle.manifest | made)
    export = Bundle.open(folder)
    check_probes([FrozenFold(export, number, runtime) for number in numbers])
    return export


def _copy_files(bundle: Bundle, folder: Path, runtime: Runtime) -> dict[Path, set[Path]]:
    """Copy the files, and return where each belongs. Two encoders may share their weights."""
    names = [name for name in EDITABLE if (bundle.folder / name).is_file()]
    names += [name for name in bundle.hashes("encoders/") if not name.endswith(WEIGHTS_FILE)]
    places = {bundle.folder / name: {folder / name} for name in names}
    for number in bundle.folds():
        files = bundle.fold_files(number).items()
        places |= {path: {folder / f"folds/{number}" / name} for name, path in files}
    for source, [place] in places.items():
        copy_file(source, place)
    for frozen in bundle.config.encoders:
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
