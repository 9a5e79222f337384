"""A bundle on disk: its manifest, and checking it against that."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from acnegrade.bundles import version_1
from acnegrade.bundles.blueprint import BundleConfig
from acnegrade.errors import UserError, some
from acnegrade.files import digest, file_sha256
from acnegrade.guards.site import Site
from acnegrade.scale import Scale
from acnegrade.store.records import Record, read_record, stamped, write_record
from acnegrade.versions import STAGES

MANIFEST_FILE = "bundle.json"
CARD_FILE = "model_card.md"
ROUTING_FILE = "routing.json"
GLOBAL_HEADS_FILE = "global.safetensors"
PROBE_FILE = "probe.json"
DETECTOR_FOLDER = "detector/"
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
    blueprint: BundleConfig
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
        recipe = manifest["recipe"]
        if _is_version_1(manifest):
            recipe = version_1.todays_blueprint(recipe, folder / f"folds/{manifest['folds'][0]}")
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
        """For all its encoders, or some. Its values are cached apart from the original's."""
        blueprint = self.blueprint.in_precision(wanted, instead_of)
        manifest = {**self.manifest, "recipe": blueprint.stored()}
        return replace(self, manifest=manifest, blueprint=blueprint)

    @cached_property
    def site(self) -> Site | None:
        return Site.model_validate(self.manifest["site"]) if self.manifest["site"] else None

    @property
    def scale(self) -> Scale:
        """The one that it answers on."""
        return (self.site or self.blueprint).scale

    @property
    def falls_back(self) -> bool:
        """Whether a shift makes it give the global answer. A site's last step does not fit that."""
        return self.blueprint.method.falls_back and not (self.site and self.site.weights)

    def folds(self, only: int | None = None) -> list[int]:
        folds: list[int] = self.manifest["folds"]
        if only is not None and only not in folds:
            raise UserError(
                f"{self.folder}: has no fold {only}, only {some(list(map(str, folds)), 10)}."
            )
        return folds if only is None else [only]

    def hashes(self, *prefixes: str) -> Mapping[str, str]:
        return {n: h for n, h in self.manifest["files"].items() if n.startswith(prefixes)}

    def identity(self, folds: list[int]) -> object:
        """All that decides these folds' predictions, for the cache."""
        files = self.hashes("encoders/", *(f"folds/{n}/" for n in folds))
        files = {name: sha256 for name, sha256 in files.items() if not name.endswith(PROBE_FILE)}
        kinds = filter(None, [self.blueprint.method, self.blueprint.detector])
        revised = [(spec.kind, spec.version) for spec in kinds if spec.version > 1]
        if self.blueprint.finder:
            revised.append(("frames", STAGES["frames"]))
        return [self.manifest["recipe"], files, *revised]

    def files_of(self, fold: int, below: str = "") -> dict[str, Path]:
        """By their names in the fold's folder, or in a folder below that."""
        own = f"folds/{fold}/"
        files = {name.removeprefix(own): self.folder / name for name in self.hashes(own)}
        if _is_version_1(self.manifest):
            files = {version_1.todays_name(name): path for name, path in files.items()}
        return {n.removeprefix(below): path for n, path in files.items() if n.startswith(below)}


def _is_version_1(manifest: Record) -> bool:
    return (manifest["format"], manifest["format_version"]) == ("bundle", 1)
