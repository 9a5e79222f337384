"""Finding a pretrained model's files, on disk or on the Hugging Face Hub."""

from pathlib import Path

from acnegrade.errors import UserError, first_line
from acnegrade.settings import local_encoder

WEIGHTS_FILE = "model.safetensors"


def model_file(weights: str, name: str) -> Path | None:
    """Get one file of the model that `weights` names, or None if that is a bare file of weights."""
    local = local_encoder(weights)
    if local is None:
        return _download(weights, name)
    if local.is_file():
        return local if name == WEIGHTS_FILE else None
    if not (local / name).is_file():
        raise UserError(f"{local / name}: no such file.")
    return local / name


def pinned_name(weights: str, file: Path) -> str | None:
    """Return the Hub's name and revision that always give this file, or None for local weights."""
    # The Hub's cache keeps each revision's files in a folder of its name.
    return None if local_encoder(weights) else f"{weights.partition('@')[0]}@{file.parent.name}"


def _download(weights: str, name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download

    repository, _, revision = weights.partition("@")
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # its HTTP client's errors have no common base
        cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else first_line(error)
        raise UserError(
            f"Cannot get the weights `{weights}`: there is no such folder here, and the Hugging "
            f"Face Hub did not give their {name} ({cause}). Check the name and the network."
        ) from error
