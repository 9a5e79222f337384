"""A bundle on disk: checking it, opening it, and finding its encoders."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from acnegrade.config.jobs import EncoderWeightsJob, FrozenEncoder, Recipe
from acnegrade.errors import UserError, some
from acnegrade.features.stored_encoder import DESCRIPTION_FILE, StoredEncoder
from acnegrade.files import digest, file_sha256
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import Record, read_record, stamped, write_record

MANIFEST_FILE = "bundle.json"
CARD_FILE = "model_card.md"
ROUTING_FILE = "routing.json"
DETECTOR_FILE = "detector.safetensors"
GUARDS_FILE = "guards.json"
CLOUDS_FILE = "monitor.safetensors"
EDITABLE = (CARD_FILE, ROUTING_FILE)


def write_manifest(folder: Path, values: Record) -> None:
    """List the folder's files with their hashes, beside the values."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    hashes = {n: file_sha256(p) for n, p in files.items() if n not in (MANIFEST_FILE, *EDITABLE)}
    manifest = json.loads(json.dumps(stamped("bundle", {**values, "files": hashes})))
    write_record(folder / MANIFEST_FILE, "bundle", {**manifest, "checksum": digest(manifest)})


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Record
    recipe: Recipe
    fetched: Path | None = None  # where a study keeps the encoders that it has already

    @classmethod
    def open(cls, folder: Path, fetched: Path | None = None) -> "Bundle":
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise UserError(f"{folder}: not a bundle, as it has no {MANIFEST_FILE}.")
        manifest = read_record(path, "bundle")
        if manifest.pop("checksum", None) != digest(manifest):
            raise UserError(f"{path}: damaged or edited, as its checksum does not fit.")
        for name, expected in manifest["files"].items():
            if not (folder / name).is_file():
                raise UserError(
                    f"{folder / name}: is missing from the bundle. Copy the bundle again."
                )
            if file_sha256(folder / name) != expected:
                raise UserError(
                    f"{folder / name}: damaged, or from another bundle, as its hash differs from "
                    f"that in {MANIFEST_FILE}. Copy the bundle again."
                )
        return cls(folder, manifest, Recipe.model_validate(manifest["recipe"]), fetched)

    @property
    def site(self) -> Record | None:
        """The last step that a site fitted for itself, if any."""
        site: Record | None = self.manifest["site"]
        return site

    @property
    def scale(self) -> Scale:
        """The one that it answers on."""
        return Scale.model_validate(self.site["scale"]) if self.site else self.recipe.scale

    @property
    def closes_gate(self) -> bool:
        """Whether a shift makes it give the global answer. A site's last step does not fit that."""
        return self.recipe.gated and not self.site

    def folds(self, only: int | None = None) -> list[int]:
        folds: list[int] = self.manifest["folds"]
        if only is not None and only not in folds:
            raise UserError(
                f"{self.folder}: has no fold {only}, only {some(list(map(str, folds)), 10)}."
            )
        return folds if only is None else [only]

    def hashes(self, *prefixes: str) -> Mapping[str, str]:
        return {n: h for n, h in self.manifest["files"].items() if n.startswith(prefixes)}

    def encoder(self, frozen: FrozenEncoder, runtime: Runtime) -> StoredEncoder:
        """From the study, from the bundle itself, or from the Hub by its revision and hash."""
        side, own = frozen.tile or frozen.size, self.folder / "encoders" / frozen.name
        if self.fetched or self.hashes(f"encoders/{frozen.name}/{WEIGHTS_FILE}"):
            return _stored(
                self.fetched / frozen.name if self.fetched else own, side, frozen.precision
            )
        wanted = read_record(own / DESCRIPTION_FILE, "encoder")
        return _downloaded(wanted["public"], wanted["sha256"], side, frozen.precision, runtime)


def _stored(folder: Path, side: int, precision: str) -> StoredEncoder:
    """Bundles that share an encoder load it once."""
    return _shared(folder.absolute(), file_sha256(folder / DESCRIPTION_FILE), side, precision)


@cache
def _shared(folder: Path, _description: str, side: int, precision: str) -> StoredEncoder:
    return StoredEncoder(folder, side, precision)


@cache
def _downloaded(
    name: str, sha256: str, side: int, precision: str, runtime: Runtime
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
        encoder = StoredEncoder(folder, side, precision)
        if encoder.recipe["sha256"] != sha256:
            raise UserError(
                f"The weights `{name}` are not those that the bundle was made with: their hash "
                "differs."
            )
        encoder.load(runtime)
    return encoder
