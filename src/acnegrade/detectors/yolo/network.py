"""An Ultralytics model as a network, without its predictor."""

from typing import Any

import torch
from torch import Tensor

from acnegrade.networks.in_torch import TorchNetwork
from acnegrade.runtime import memory_format


class ReadyModel:
    def __init__(self, model: Any, device: torch.device) -> None:
        network, self._head = model.model, model.model.model[-1]
        self._is_detr = "DETR" in type(self._head).__name__
        network.end2end = False  # YOLO26 and YOLOv10 would do without NMS
        self._head.dynamic = True  # or a trace would keep the anchors of one size of image
        network = network.fuse(verbose=False).float()
        self._network = network.to(device, memory_format=memory_format(device))
        self._device = device

    def candidates(self) -> TorchNetwork:
        return TorchNetwork(self._candidates, self._network, self._device, free_axes=(1, 2))

    def framing(self) -> TorchNetwork:
        """Its coarsest stride, and whether it is a DETR. An export must know these too."""
        facts = [[int(self._network.stride.max()), int(self._is_detr)]]
        return TorchNetwork(lambda _: [torch.tensor(facts)], torch.nn.Module(), self._device)

    def _candidates(self, pixels: Tensor) -> list[Tensor]:
        """Corners, a confidence and a class: (images, height, width, 3) -> (images, n, 6)"""
        found = self._network(pixels.permute(0, 3, 1, 2).contiguous().float() / 255)[0]
        if self._is_detr:
            boxes, scores = found[..., :4] * pixels.shape[1], found[..., 4:]
        elif self._head.end2end:  # its checkpoint has lost the other head
            return [found]
        else:
            boxes, scores = found[:, :4].transpose(1, 2), found[:, 4:].transpose(1, 2)
        if not (self._is_detr and hasattr(self._head, "postprocess")):  # which picks the class
            confidence, kind = scores.max(2, keepdim=True)
            scores = torch.cat([confidence, kind.float()], 2)
        centre, half = boxes[..., :2], boxes[..., 2:] / 2
        return [torch.cat([centre - half, centre + half, scores], 2)]
