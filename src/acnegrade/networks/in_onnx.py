"""A network as an ONNX file, which is checked and then run by ONNX Runtime on the processor.

ONNX lets a file name operators from outside the standard, and any other file as its weights. The
check reads just the fields that can do so, with `protobuf`. The `onnx` library would take longer to
import than a photo takes to grade, and would bring the grading-only install to its limit of size.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages
from numpy.typing import NDArray

from acnegrade.errors import UserError, first_line
from acnegrade.runtime import prefetch

INPUT_NAMES = [f"input{place}" for place in range(16)]
MOST_AT_ONCE = 4  # each takes its own memory
# From onnx.proto: the fields that can lead to a node or a tensor, by number. A capitalised name is
# the message that the field holds, and any other is the name of a field of text.
FIELDS: dict[str, dict[int, str]] = {
    "Model": {7: "Graph", 20: "Function", 25: "Function"},  # 20 holds graphs for training
    "Function": {},
    "Graph": {1: "Node", 5: "Tensor", 15: "Sparse"},
    "Node": {5: "Attribute", 7: "domain"},
    "Attribute": {5: "Tensor", 6: "Graph", 10: "Tensor", 11: "Graph", 22: "Sparse", 23: "Sparse"},
    "Sparse": {1: "Tensor", 2: "Tensor"},
    "Tensor": {13: "External"},
    "External": {1: "key", 2: "value"},
}


class OnnxNetwork:
    def __init__(self, graph: Path, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its makers unless told first
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        check_graph(graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # its errors are raised as well
        options.enable_cpu_mem_arena = False  # or each network would keep its largest arrays
        # It also reads a format of its own, which `check_graph` does not.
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
        """Run each item by itself, as it was traced. Several at once keep the cores busier than
        the small steps of one can."""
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


def weights_beside(graph: Path) -> Path:
    return graph.with_name(f"{graph.name}.data")


def check_graph(graph: Path) -> None:
    """Refuse a file that is more than standard arithmetic on its own weights."""
    try:
        model = _model_class().FromString(graph.read_bytes())
        fault = next(_faults(model, weights_beside(graph).name.encode()), None)
    except FileNotFoundError as error:
        raise UserError(f"{graph}: is missing from the bundle. Export it again.") from error
    except (DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{graph}: damaged, or not an ONNX file. Export it again.") from error
    if fault:
        raise UserError(f"{graph}: not written by `acnegrade export`, as it {fault}.")


def _faults(message: Any, own_weights: bytes) -> Iterator[str]:
    match message.DESCRIPTOR.name:
        case "Function":
            yield "defines functions of its own"
        case "Node":
            for domain in set(message.domain) - {b"", b"ai.onnx"}:
                yield f"has an operator that is not standard ONNX, from {domain.decode()!r}"
        case "External" if b"location" in message.key:
            for name in set(message.value or [b""]) - {own_weights}:
                yield f"takes weights from another file, {name.decode()!r}"
    for field, values in message.ListFields():
        for part in values if field.message_type else ():
            yield from _faults(part, own_weights)


@cache
def _model_class() -> Any:
    """Declare every field as repeated, so that one which a file gives twice hides nothing."""
    schema = FileDescriptorProto(name="checked.proto")
    for message, fields in FIELDS.items():
        declare = partial(schema.message_type.add(name=message).field.add, label="LABEL_REPEATED")
        for number, name in fields.items():
            if name in FIELDS:
                declare(number=number, name=f"part{number}", type="TYPE_MESSAGE", type_name=name)
            else:
                declare(number=number, name=name, type="TYPE_BYTES")
    return GetMessages([schema])["Model"]
