"""Checking that an ONNX file is arithmetic on its own weights, before anything runs it.

ONNX lets a file name operators from outside the standard, and any other file as its weights. The
few fields that do so are read here straight from the protocol buffer, since the `onnx` library
would take longer to import than a photo takes to grade.
"""

from collections.abc import Iterator
from pathlib import Path

from acnegrade.errors import UserError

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
