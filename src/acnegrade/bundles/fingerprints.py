"""Which photos shaped a bundle, in a form that names nobody.

A fingerprint is a salted hash of a file's hash. Whoever has the file can ask whether the bundle saw
it. Nobody can list the photos, or match them with those of another bundle.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import BaseModel

from acnegrade.bundles.bundle import Bundle
from acnegrade.files import digest

DIGITS = 16

Use = Literal["recalibrated", "adapted"]


class Fingerprints(BaseModel, frozen=True):
    """Each text holds the fingerprints of some photos, sorted, with spaces between."""

    salt: str = ""
    trained: dict[int, str] | None = None  # by fold; None if the bundle is older than this record
    recalibrated: str = ""  # their grades shaped the last step or the plausible sets
    adapted: str = ""  # they shaped only the shift monitor

    @classmethod
    def of(cls, bundle: Bundle) -> "Fingerprints":
        return cls.model_validate(bundle.manifest.get("fingerprints", {}))

    @classmethod
    def of_training(cls, hashes: Mapping[int, Iterable[str]]) -> "Fingerprints":
        by_fold = {fold: sorted(its) for fold, its in hashes.items()}
        salted = cls(salt=digest(by_fold))  # as good as random, and the same on every run
        return cls(salt=salted.salt, trained={n: salted._text(its) for n, its in by_fold.items()})

    def adding(self, use: Use, hashes: Iterable[str]) -> "Fingerprints":
        new = sorted(hashes)
        salted = self.model_copy(update={"salt": self.salt or digest(new)})
        return salted.model_copy(update={use: salted._text(new, getattr(self, use))})

    def of_folds(self, folds: Iterable[int]) -> "Fingerprints":
        trained = self.trained and {fold: self.trained[fold] for fold in folds}
        return self.model_copy(update={"trained": trained})

    def learnt_from(self, hashes: Iterable[str]) -> set[str]:
        """Those of the photos whose labels it has seen."""
        return self._among(hashes, self.recalibrated, *(self.trained or {}).values())

    def adapted_to(self, hashes: Iterable[str]) -> set[str]:
        return self._among(hashes, self.adapted)

    def _among(self, hashes: Iterable[str], *texts: str) -> set[str]:
        known = set(" ".join(texts).split())
        return {sha256 for sha256 in hashes if self._one(sha256) in known}

    def _text(self, hashes: Iterable[str], earlier: str = "") -> str:
        return " ".join(sorted({*map(self._one, hashes), *earlier.split()}))

    def _one(self, sha256: str) -> str:
        return digest([self.salt, sha256])[:DIGITS]
