"""The tokens of `best`'s encoders by each runtime and precision, against plain torch in fp32.

python benchmarks/encoders.py

OpenVINO is no dependency. It is timed too, on the same graphs, if it is installed.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image
from ratios import CONFIG, draw_photos, seconds, show

from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.networks.in_onnx import OnnxNetwork
from acnegrade.networks.network import recorded
from acnegrade.networks.tracing import write_graph
from acnegrade.runtime import Runtime, keep_freed_memory, usable_cores

Way = Callable[[np.ndarray], np.ndarray]


def in_openvino(graph: Path, precision: str) -> Way:
    sys.modules["openvino_telemetry"] = None  # or it would report to its makers
    import openvino

    hint = {"INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32"}
    model = openvino.Core().compile_model(graph, "CPU", hint)
    return lambda tiles: np.concatenate([model(tile[None])[0] for tile in tiles])


def ways(name: str, tile: np.ndarray, runtime: Runtime) -> Iterator[tuple[str, Way]]:
    """The first is the baseline."""
    settings, at = CONFIG.encoders[name], runtime.cache
    fetch_encoder(EncoderWeightsJob.from_settings(settings), at / name)
    for precision in filter(runtime.supports, ("fp32", "int8", "bf16")):
        encoder = StoredEncoder(at / name, len(tile), precision, runtime)
        with recorded() as calls:
            encoder.token_grid(tile, settings.layers)
        [network], graph = calls, at / f"{name}.{precision}.onnx"
        runner = "ONNX Runtime" if precision == "int8" else "torch"
        yield f"{runner}, {precision}", partial(first_output, network)
        if precision == "bf16":
            graph = at / f"{name}.fp32.onnx"
        else:
            write_graph(network.build(), [tile[None]], graph)
        if precision == "fp32":
            yield "ONNX Runtime, fp32", partial(first_output, OnnxNetwork(graph, runtime.threads))
        if find_spec("openvino"):
            yield f"OpenVINO, {precision}", in_openvino(graph, precision)


def first_output(network: Callable[[np.ndarray], Iterator[np.ndarray]], tiles: np.ndarray):
    return next(network(tiles))


def measure(name: str, photo: Image.Image, runtime: Runtime) -> None:
    size, side = CONFIG.encoders[name].size, CONFIG.encoders[name].tile
    square, corners = np.asarray(photo.resize((size, size))), range(0, size, side)
    tiles = np.stack([square[y : y + side, x : x + side] for y in corners for x in corners])
    exact = baseline = None
    for title, way in ways(name, tiles[0], runtime):
        tokens, taken = way(tiles).astype(float), seconds(partial(way, tiles), 4)
        exact, baseline = tokens if exact is None else exact, baseline or taken
        moved = np.linalg.norm(tokens - exact) / np.linalg.norm(exact)
        show(f"{name}, {title}, which moves the tokens by {moved:.1%}", taken, baseline)


if __name__ == "__main__":
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        draw_photos(folder := Path(scratch), 1, (640, 640))
        for encoder in ("dense", "dense_wide"):
            measure(
                encoder, Image.open(folder / "000000.jpg"), Runtime(folder, "cpu", usable_cores())
            )
