"""Frozen networks rewritten for x86 processors: the same functions, in fewer passes over memory.

torch copies a layer's weights into oneDNN's layout on every call, which takes nearly as long as one photo's arithmetic.
These layers keep them in that layout, and apply the next activation before their output leaves the cache.
"""

from typing import Any

import torch
from timm.layers import GELU, Attention, Mlp
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

_USUAL_TOKENS = 257


def pack(network: nn.Module) -> None:
    """Replace a network's layers in place with faster ones that pass no gradient. Fold its batch norms first."""
    for parent in list(network.modules()):
        if type(parent) is Mlp and type(parent.fc1) is nn.Linear and type(parent.act) in (nn.GELU, GELU):
            parent.add_module("fc1", _Linear(parent.fc1, then_gelu=True))
            parent.add_module("act", nn.Identity())
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear and type(parent) in (Mlp, Attention):
                parent.add_module(name, _Linear(child, then_gelu=False))
            elif type(child) is Bottleneck and _is_plain(child):
                parent.add_module(name, _Bottleneck(child))


class _Linear(nn.Module):
    def __init__(self, linear: nn.Linear, *, then_gelu: bool) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight, _USUAL_TOKENS), linear.bias
        self._activation: tuple[str, list[float], str] = ("gelu", [], "none") if then_gelu else ("none", [], "")

    def forward(self, values: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(values, self._weight, self._bias, *self._activation)


def _is_plain(block: Any) -> bool:
    return (
        all(type(each) in (nn.Conv2d, nn.ReLU, nn.Identity, nn.Sequential) for each in list(block.modules())[1:])
        and type(block.act3) is nn.ReLU
        and (block.downsample is None or type(block.downsample[0]) is nn.Conv2d)
    )


class _Bottleneck(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self._first, self._second, self._third = map(_Convolution, (block.conv1, block.conv2, block.conv3))
        self._downsample = _Convolution(block.downsample[0]) if block.downsample else None

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = self._downsample(maps, "none") if self._downsample else maps
        return self._third.added_to(shortcut, self._second(self._first(maps, "relu"), "relu"))


class _Convolution:
    def __init__(self, layer: nn.Conv2d) -> None:
        self._weight: Tensor = layer.weight
        self._bias, self._geometry = layer.bias, (layer.padding, layer.stride, layer.dilation, layer.groups)

    def __call__(self, maps: Tensor, activation: str) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(maps, *self._arguments(maps), activation, [], "")

    def added_to(self, shortcut: Tensor, maps: Tensor) -> Tensor:
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(shortcut, maps, *self._arguments(maps), "add", 1.0, "relu", [], "")

    def _arguments(self, maps: Tensor) -> tuple[Any, ...]:
        if not (weight := self._weight).is_mkldnn:  # the best layout depends on the maps' size
            self._weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self._geometry, [1, *maps.shape[1:]])
        return self._weight, self._bias, *self._geometry
