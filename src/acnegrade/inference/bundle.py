"""A bundle on disk: its manifest, the settings of its model, and its encoders."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from pydantic import ValidationError

from acnegrade.detectors.spec import AnyDetector
from acnegrade.errors import UserError, some
from acnegrade.features.encoder import DESCRIPTION_FILE, StoredEncoder
from acnegrade.files import digest, file_sha256
from acnegrade.inference.calibration import SiteCalibration
from acnegrade.inference.fingerprints import Fingerprints
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.methods.spec import AnyMethod
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.schema import Mask
from acnegrade.settings import EncoderPrecision, Name, Settings
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.migrations import upgrade_bundle_config, upgrade_fold_files
from acnegrade.store.records import Record, read_record, with_format, write_record
from acnegrade.text import read_text

MANIFEST_FILE = "bundle.json"
CARD_FILE = "model_card.md"
ROUTING_FILE = "routing.json"
GLOBAL_HEADS_FILE = "global.safetensors"
REGIONS_FILE = "regions.safetensors"  # beside the face finder's encoder, if it fits that
PROBE_FILE = "probe.json"
DETECTOR_FOLDER = "detector/"
EDITABLE = (CARD_FILE, ROUTING_FILE)


class FrozenEncoder(Settings):
    name: Name
    size: int  # for a grid of tokens, the photo's side
    precision: EncoderPrecision
    layers: tuple[int, ...] | None
    tile: int | None
    skip_skinless: bool = False
    worsened_views: int = 0


class FrozenFinder(FrozenEncoder):
    weights: tuple[float, ...]  # of the face finder, and then its bias
    by_halves: bool = False  # the model learnt from side views, so its scale is for half a face


class BundleConfig(Settings):
    """How a frozen model goes from a photo to its answer."""

    model: str
    method: AnyMethod
    detector: AnyDetector | None
    scale: Scale
    synthetic: bool
    lesion_size: float | None
    mask: Mask | None
    face: FrozenEncoder | None
    patch: FrozenEncoder | None
    dense: tuple[FrozenEncoder, ...]
    finder: FrozenFinder | None = None

    def stored(self) -> Record:
        """Return it for the manifest, which names no folder, cohort or person."""
        private = {
            "method": {"cohort", "ablates", "rater"},
            "detector": {"cohorts", *(self.detector.training_only if self.detector else ())},
        }
        return self.model_dump(
            mode="json", exclude=private | ({} if self.finder else {"finder": True})
        )

    @property
    def encoders(self) -> list[FrozenEncoder]:
        return list(filter(None, [self.face, self.patch, *self.dense, self.finder]))

    @property
    def worsened_views(self) -> int:
        return max((encoder.worsened_views for encoder in self.dense), default=0)

    @property
    def precisions(self) -> set[str]:
        return {encoder.precision for encoder in self.encoders}

    def in_precision(self, wanted: str, instead_of: str | None) -> "BundleConfig":
        def changed(encoder: FrozenEncoder | None) -> FrozenEncoder | None:
            if encoder is None or instead_of not in (None, encoder.precision):
                return encoder
            return encoder.model_copy(update={"precision": wanted})

        single = {name: changed(getattr(self, name)) for name in ("face", "patch", "finder")}
        return self.model_copy(update={**single, "dense": tuple(map(changed, self.dense))})

    @property
    def privileged(self) -> bool:
        return self.method.inputs().privileged


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Record
    config: BundleConfig
    fetched: Path | None = None  # where a study keeps the encoders that it has already

    @classmethod
    def open(cls, folder: Path, fetched: Path | None = None) -> "Bundle":
        path = folder / MANIFEST_FILE
        if not folder.exists():
            raise UserError(f"{folder}: not a bundle, as there is no such folder.")
        if not path.is_file():
            raise UserError(f"{folder}: not a bundle, as it has no {MANIFEST_FILE}.")
        manifest = read_record(path, "bundle", "export")
        if manifest.pop("checksum", None) != digest(manifest):
            raise UserError(f"{path}: damaged or edited, as its checksum does not fit.")
        for name, expected in manifest["files"].items():
            if Path(name).anchor or ".." in Path(name).parts:
                raise UserError(f"{path}: not acnegrade's, as it lists a file elsewhere, {name!r}.")
            if not (folder / name).is_file():
                raise UserError(
                    f"{folder / name}: is missing from the bundle. Copy the bundle again."
                )
            if file_sha256(folder / name) != expected:
                raise UserError(
                    f"{folder / name}: damaged, or from another bundle, as its hash differs from "
                    f"that in {MANIFEST_FILE}. Copy the bundle again."
                )
        recipe = upgrade_bundle_config(manifest, folder)
        try:
            return cls(folder, manifest, BundleConfig.model_validate(recipe), fetched)
        except ValidationError as error:
            raise UserError(
                f"{path}: needs a method, a detector or a setting that this acnegrade lacks "
                f"({error.errors()[0]['msg']}). Use the one that made it: {manifest['made_by']}."
            ) from error

    @property
    def exported(self) -> bool:
        return bool(self.manifest["format"] == "export")

    def in_precision(self, wanted: str, instead_of: str | None = None) -> "Bundle":
        """Change the precision of all encoders, or of some. Its values are cached apart."""
        config = self.config.in_precision(wanted, instead_of)
        manifest = {**self.manifest, "recipe": config.stored()}
        return replace(self, manifest=manifest, config=config)

    @cached_property
    def site(self) -> SiteCalibration | None:
        site = self.manifest["site"]
        return SiteCalibration.model_validate(site) if site else None

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints.model_validate(self.manifest.get("fingerprints", {}))

    @property
    def scale(self) -> Scale:
        """The scale that it answers on."""
        return (self.site or self.config).scale

    @property
    def falls_back(self) -> bool:
        """Whether a shift makes it give the global answer. A site's last step does not fit that."""
        return self.config.method.falls_back and not (self.site and self.site.weights)

    @property
    def framings(self) -> list[str]:
        """Those that it has learnt besides whole faces, in its study or at a site."""
        return list(self.manifest.get("framings", ()))

    @property
    def regions_file(self) -> Path | None:
        """The weights that tell a face's regions, if it has any."""
        names = (name for name in self.hashes("encoders/") if name.endswith(REGIONS_FILE))
        return next((self.folder / name for name in names), None)

    def read_card(self) -> str:
        """Return its card's Markdown. Its owner may have saved it in any program, or deleted it."""
        card = self.folder / CARD_FILE
        return read_text(card) if card.is_file() and card.stat().st_size else ""

    def folds(self, only: int | None = None) -> list[int]:
        folds: list[int] = self.manifest["folds"]
        if only is not None and only not in folds:
            raise UserError(
                f"{self.folder}: has no fold {only}, only {some(list(map(str, folds)), 10)}."
            )
        return folds if only is None else [only]

    def provenance(self, only: int | None = None) -> str:
        """Name it by its manifest's checksum, and by the fold if only one of several is used."""
        return digest(self.manifest) + f" fold {only}" * (self.folds(only) != self.folds())

    def hashes(self, *prefixes: str) -> Mapping[str, str]:
        return {n: h for n, h in self.manifest["files"].items() if n.startswith(prefixes)}

    def identity(self, folds: list[int]) -> object:
        """Return all that decides these folds' predictions, for the cache."""
        files = self.hashes("encoders/", *(f"folds/{n}/" for n in folds))
        files = {name: sha256 for name, sha256 in files.items() if not name.endswith(PROBE_FILE)}
        kinds = filter(None, [self.config.method, self.config.detector])
        return [self.manifest["recipe"], files, [spec.version for spec in kinds]]

    def fold_files(self, fold: int, below: str = "") -> dict[str, Path]:
        """Return a fold's files by their names in its folder, or in a folder below that."""
        own = f"folds/{fold}/"
        files = {name.removeprefix(own): self.folder / name for name in self.hashes(own)}
        files = upgrade_fold_files(self.manifest, files)
        return {n.removeprefix(below): path for n, path in files.items() if n.startswith(below)}


def write_manifest(folder: Path, values: Record) -> None:
    """List the folder's files with their hashes, beside the values."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    hashes = {n: file_sha256(p) for n, p in files.items() if n not in (MANIFEST_FILE, *EDITABLE)}
    manifest = json.loads(json.dumps(with_format("bundle", {**values, "files": hashes})))
    write_record(folder / MANIFEST_FILE, "bundle", {**manifest, "checksum": digest(manifest)})


def load_encoder(bundle: Bundle, frozen: FrozenEncoder, runtime: Runtime) -> StoredEncoder:
    """Load one of a bundle's encoders: from the study, from the bundle itself, or from the Hub."""
    folder = (bundle.fetched or bundle.folder / "encoders") / frozen.name
    side, description = frozen.tile or frozen.size, folder / DESCRIPTION_FILE
    if bundle.fetched or bundle.hashes(f"encoders/{frozen.name}/{WEIGHTS_FILE}"):
        return _shared(folder.absolute(), file_sha256(description), side, frozen.precision, runtime)
    wanted = read_record(description, "encoder")
    weights = wanted["public"], wanted["sha256"], wanted["antialias"]
    return _downloaded(*weights, side, frozen.precision, runtime)


@cache
def _shared(
    folder: Path, _description: str, side: int, precision: str, runtime: Runtime
) -> StoredEncoder:
    """Load an encoder once for all bundles that share it, and again if its description changes."""
    return StoredEncoder(folder, side, precision, runtime)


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
        encoder = StoredEncoder(folder, side, precision, runtime)
        if encoder.recipe["sha256"] != sha256:
            raise UserError(
                f"The weights `{name}` are not those that the bundle was made with: their hash "
                "differs."
            )
        encoder.load()
    return encoder
