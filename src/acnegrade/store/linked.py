"""A study's store of token grids, whose chunks are hard links to the cache's files.

The grids then take their space once, and either place can be deleted without harm to the other.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acnegrade.store.arrays import COMPRESSION
from acnegrade.store.atomic import atomic_write
from acnegrade.store.cache import CacheBucket
from acnegrade.store.records import stamped
from acnegrade.store.segments import ArraySegments


def write_tokens(
    path: Path,
    shelf: CacheBucket[NDArray[Any]],
    photos: Sequence[str],
    views: Sequence[Sequence[str]],
    recipe: object,
    beside: Mapping[str, NDArray[Any]],
) -> None:
    """Each view has each photo's key on the shelf. `beside` are small arrays, by photo."""
    import zarr  # grading does without it

    [first] = shelf.read(views[0][:1])
    form = ArraySegments()
    keys_in, values_in = cache(form.keys), lru_cache(1)(form.read)
    with atomic_write(path) as draft:
        attributes = stamped("tokens", {"photos": list(photos), "recipe": recipe})
        group = zarr.create_group(draft, attributes=attributes)
        for name, values in beside.items():
            group.create_array(name, data=values, compressors=COMPRESSION)
        for view, keys in enumerate(views):
            array = group.create_array(
                name := view_array(view),
                shape=(len(keys), *first.shape),
                chunks=(1, *first.shape),
                dtype=first.dtype,
                compressors=COMPRESSION,
                chunk_key_encoding={"name": "default", "separator": "."},
            )
            for row, (key, segment) in enumerate(zip(keys, shelf.segments(keys), strict=True)):
                chunks = [segment / f"c.{place}.0.0" for place in range(len(keys_in(segment)))]
                chunk, link = chunks[keys_in(segment).index(key)], draft / f"{name}/c.{row}.0.0.0"
                # The first release wrote a whole segment as one chunk.
                if not (chunks[-1].exists() and _linked(link, chunk)):
                    array[row] = values_in(segment)[key]


def view_array(view: int) -> str:
    return f"worsened_{view}" if view else "tokens"


def _linked(link: Path, target: Path) -> bool:
    try:
        link.hardlink_to(target)
    except OSError:  # another file system, or another user's file
        return False
    return True
