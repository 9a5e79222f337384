"""A network as an ONNX file, which ONNX Runtime runs on the processor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.errors import UserError, first_line
from acnegrade.networks.vetting import vet, weights_beside
from acnegrade.threads import prefetch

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
