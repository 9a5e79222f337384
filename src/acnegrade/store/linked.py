"""A study's store of token grids, whose chunks are hard links to the cache's files.

The grids then take their space once, and either place can be deleted without harm to the other.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acnegrade.store.arrays import COMPRESSION
from acnegrade.store.atomic import published
from acnegrade.store.cache import Shelf
from acnegrade.store.records import stamped
from acnegrade.store.segments import ArraySegments


def write_tokens(
    path: Path, shelf: Shelf[NDArray[Any]], keys: Mapping[str, str], recipe: object
) -> None:
    """`keys` gives each photo's key on the shelf."""
    import zarr  # grading does without it

    [first] = shelf.read(list(keys.values())[:1])
    form = ArraySegments()
    keys_in, values_in = cache(form.keys), lru_cache(1)(form.read)
    with published(path) as draft:
        attributes = stamped("tokens", {"photos": list(keys), "recipe": recipe})
        array = zarr.create_group(draft, attributes=attributes).create_array(
            "tokens",
            shape=(len(keys), *first.shape),
            chunks=(1, *first.shape),
            dtype=first.dtype,
            compressors=COMPRESSION,
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        for row, (key, segment) in enumerate(
            zip(keys.values(), shelf.segments(keys.values()), strict=True)
        ):
            chunks = [segment / f"c.{place}.0.0" for place in range(len(keys_in(segment)))]
            chunk, link = chunks[keys_in(segment).index(key)], draft / f"tokens/c.{row}.0.0.0"
            # The first release wrote a whole segment as one chunk.
            if not (chunks[-1].exists() and _linked(link, chunk)):
                array[row] = values_in(segment)[key]


def _linked(link: Path, target: Path) -> bool:
    try:
        link.hardlink_to(target)
    except OSError:  # another file system, or another user's file
        return False
    return True
