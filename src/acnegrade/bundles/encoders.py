"""A bundle's encoders: from the study, from the bundle itself, or from the Hub."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from acnegrade.bundles.blueprint import FrozenEncoder
from acnegrade.bundles.bundle import Bundle
from acnegrade.config.jobs import EncoderWeightsJob
from acnegrade.errors import UserError
from acnegrade.features.stored_encoder import DESCRIPTION_FILE, StoredEncoder
from acnegrade.files import file_sha256
from acnegrade.runtime import Runtime
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import read_record, write_record


def pack_encoder(source: Path, folder: Path, include: bool) -> None:
    """Public weights are only named, by their revision and hash, unless they are to be included."""
    description = read_record(source / DESCRIPTION_FILE, "encoder")
    description["source"] = description["public"] or "local weights"
    write_record(folder / DESCRIPTION_FILE, "encoder", description)
    if include or not description["public"]:
        shutil.copyfile(source / WEIGHTS_FILE, folder / WEIGHTS_FILE)


def load_encoder(bundle: Bundle, frozen: FrozenEncoder, runtime: Runtime) -> StoredEncoder:
    folder = (bundle.fetched or bundle.folder / "encoders") / frozen.name
    side, description = frozen.tile or frozen.size, folder / DESCRIPTION_FILE
    if bundle.fetched or bundle.hashes(f"encoders/{frozen.name}/{WEIGHTS_FILE}"):
        return _shared(folder.absolute(), file_sha256(description), side, frozen.precision)
    wanted = read_record(description, "encoder")
    weights = wanted["public"], wanted["sha256"], wanted.get("antialias", True)
    return _downloaded(*weights, side, frozen.precision, runtime)


@cache
def _shared(folder: Path, _description: str, side: int, precision: str) -> StoredEncoder:
    """Bundles that share an encoder load it once."""
    return StoredEncoder(folder, side, precision)


@cache
def _downloaded(
    name: str, sha256: str, antialias: bool, side: int, precision: str, runtime: Runtime
) -> StoredEncoder:
    from acnegrade.features.pretrained import fetch_encoder

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "encoder")
        try:
            fetch_encoder(EncoderWeightsJob(weights=name, architecture=None), folder)
        except UserError as error:
            raise UserError(
                f"{error} A bundle made with `include_encoders: true` needs none."
            ) from error
        fetched = read_record(folder / DESCRIPTION_FILE, "encoder")
        write_record(folder / DESCRIPTION_FILE, "encoder", fetched | {"antialias": antialias})
        encoder = StoredEncoder(folder, side, precision)
        if encoder.recipe["sha256"] != sha256:
            raise UserError(
                f"The weights `{name}` are not those that the bundle was made with: their hash "
                "differs."
            )
        encoder.load(runtime)
    return encoder
