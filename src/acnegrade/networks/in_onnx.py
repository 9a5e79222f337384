"""A network as an ONNX file, which is checked and then run by ONNX Runtime on the processor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.errors import UserError, first_line
from acnegrade.runtime import prefetch

# MERGED networks.vetting: Checking that an ONNX file is arithmetic on its own weights, before anything runs it.
# MERGED
# MERGED ONNX lets a file name operators from outside the standard, and any other file as its weights. The
# MERGED few fields that do so are read here straight from the protocol buffer, since the `onnx` library
# MERGED would take longer to import than a photo takes to grade.

# From onnx.proto: for each message, the numbers of the fields that can lead to a node or a tensor.
LEADS_TO = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external"},
}
DOMAIN = 7  # of a node
KEY, VALUE = 1, 2  # of an entry that describes external weights
VARINT, LENGTH, FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # the wire types


def weights_beside(graph: Path) -> Path:
    return graph.with_name(f"{graph.name}.data")


def vet(graph: Path) -> None:
    try:
        fault = next(_faults("model", memoryview(graph.read_bytes()), graph), None)
    except FileNotFoundError as error:
        raise UserError(f"{graph}: is missing from the bundle. Export it again.") from error
    except (ValueError, LookupError, RecursionError) as error:
        raise UserError(f"{graph}: damaged, or not an ONNX file. Export it again.") from error
    if fault:
        raise UserError(f"{graph}: not written by `acnegrade export`, as it {fault}.")


def _faults(kind: str, message: memoryview, graph: Path) -> Iterator[str]:
    if kind in ("training", "function"):
        yield "defines functions of its own"
        return
    if kind == "external":
        entry = {number: bytes(value) for number, value in _fields(message)}
        if entry[KEY] == b"location" and entry[VALUE] != weights_beside(graph).name.encode():
            yield f"takes weights from another file, {entry[VALUE].decode()!r}"
        return
    for number, value in _fields(message):
        if (kind, number) == ("node", DOMAIN) and bytes(value) not in (b"", b"ai.onnx"):
            yield f"has an operator that is not standard ONNX, from {bytes(value).decode()!r}"
        elif number in LEADS_TO[kind]:
            yield from _faults(LEADS_TO[kind][number], value, graph)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Those that hold text, bytes or a message, with their numbers."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        if number >= 2**29:  # a parser might wrap it round to a field that matters
            raise ValueError
        if wire_type == VARINT:
            _, at = _varint(message, at)
        elif wire_type == LENGTH:
            length, at = _varint(message, at)
            yield number, message[at : at + length]
            at += length
        else:
            at += FIXED_BYTES[wire_type]
    if at > len(message):
        raise ValueError


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (message[at + place] & 127) << 7 * place
        if message[at + place] < 128:
            return value, at + place + 1
    raise ValueError


# MERGED networks.in_onnx: A network as an ONNX file, which ONNX Runtime runs on the processor.

INPUT_NAMES = [f"input{place}" for place in range(16)]
MOST_AT_ONCE = 4  # each takes its own memory


class OnnxNetwork:
    def __init__(self, graph: Path, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its makers unless told first
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        vet(graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # its errors are raised as well
        options.enable_cpu_mem_arena = False  # or each network would keep its largest arrays
        # It also reads a format of its own, which `vet` does not.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._graph, self._threads = graph, threads
        with self._refusing():
            if (data := weights_beside(graph)).exists():
                # It copies them from here. Left to itself it keeps the file mapped, and Windows
                # then lets nobody delete, move or replace that.
                weights = np.memmap(data, mode="r")
                options.add_external_initializers_from_files_in_memory(
                    [data.name], [weights], [len(weights)]
                )
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        # A graph lacks the inputs that it does not use.
        self._used = {node.name for node in self._session.get_inputs()}

    def __call__(self, *inputs: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Each item by itself, as it was traced. Several at once keep the cores busier than the
        small steps of one can."""
        named = [pair for pair in zip(INPUT_NAMES, inputs, strict=False) if pair[0] in self._used]
        items = [{name: array[n : n + 1] for name, array in named} for n in range(len(inputs[0]))]
        with self._refusing():
            threads = min(self._threads, len(items), MOST_AT_ONCE)
            by_item = list(prefetch(partial(self._session.run, None), items, threads))
        return map(np.concatenate, zip(*by_item, strict=True))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its errors have no common base
            raise UserError(
                f"{self._graph}: ONNX Runtime cannot run this network ({first_line(error)}). "
                "Export the bundle again."
            ) from error
