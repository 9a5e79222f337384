"""An encoder as the weights stage left it. Torch is imported only if it has to run."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from acnegrade.features.loaded_encoder import LoadedEncoder
from acnegrade.networks.network import is_exported
from acnegrade.runtime import Runtime
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import Record, read_record

if TYPE_CHECKING:
    from acnegrade.features.encoder import Encoder

DESCRIPTION_FILE = "encoder.json"


class StoredEncoder:
    def __init__(self, folder: Path, size: int, precision: str = "fp32") -> None:
        self.weights = folder / WEIGHTS_FILE
        self.size = size
        self._loaded: LoadedEncoder | None = None
        self._description = read_record(folder / DESCRIPTION_FILE, "encoder")
        self.width: int = self._description["width"]
        self._is_vit = "vit" in self._description["architecture"].partition(".")[0].split("_")[:2]
        self._precision = "fp32" if precision == "int8" and not self._is_vit else precision

    @classmethod
    def on(cls, runtime: Runtime, folder: Path, size: int, precision: str) -> "StoredEncoder":
        """This one also takes `auto`."""
        if precision == "auto":
            precision = runtime.fastest_precision(with_int8=cls(folder, size)._is_vit)
        return cls(folder, size, precision)

    @property
    def recipe(self) -> Record:
        """All that decides an embedding. Where the weights came from does not."""
        names = ("sha256", "architecture", "arguments", "mean", "std")
        stored = {name: self._description[name] for name in names}
        resized = self.size != stored["arguments"].get("img_size")
        if resized and not self._description.get("antialias", True):
            stored["antialias"] = False
        return {"size": self.size, "precision": self._precision, **stored}

    def load(self, runtime: Runtime) -> LoadedEncoder:
        if self._loaded is None:
            model = None if is_exported(self.weights) else self._in_torch(runtime)
            source = self._description["source"]
            self._loaded = LoadedEncoder(model, self.weights, source, self.size, runtime)
        return self._loaded

    def _in_torch(self, runtime: Runtime) -> "Encoder":
        from acnegrade.features.encoder import Encoder
        from acnegrade.store.weights import read_tensors

        if self._precision == "int8":
            runtime = replace(runtime, device="cpu")
        device, dtype = runtime.torch_device(), runtime.dtype(self._precision)
        model = Encoder(self._description, read_tensors(self.weights), self.size, device, dtype)
        if self._precision == "int8":
            model.round_to_int8(runtime.threads)
        return model
