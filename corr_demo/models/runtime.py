"""How the networks run: on which device, at what precision, and how many photos at once."""

import os
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from timm.models import ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from corr_demo.errors import CorrDemoError
from corr_demo.models.packing import pack

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    """Every pretrained network is loaded through one of these, so nothing else needs to know the hardware."""

    device: torch.device
    dtype: torch.dtype
    gradients: bool = False  # whether they have to flow back to the pixels, which rules out the fastest layers

    @classmethod
    def choose(cls, device: str | torch.device | None = None) -> "Runtime":
        """Use the given device, or else CUDA where there is a GPU, or else the CPU.

        The precision is bfloat16 where the processor has it, unless CORR_DEMO_PRECISION says otherwise.
        """
        try:
            chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except RuntimeError as error:
            raise CorrDemoError(
                f'Unknown device {device!r}; name one as torch does, such as "cpu" or "cuda"'
            ) from error
        if chosen.type == "cuda" and not torch.cuda.is_available():
            raise CorrDemoError("CUDA was asked for, and torch finds no GPU")
        name = os.environ.get("CORR_DEMO_PRECISION") or ("bfloat16" if _has_bfloat16(chosen) else "float32")
        if name not in _PRECISIONS:
            raise CorrDemoError(f"CORR_DEMO_PRECISION is {name!r}; use {' or '.join(_PRECISIONS)}")
        return cls(chosen, _PRECISIONS[name])

    @property
    def batch_size(self) -> int:
        """The photos that go through a network at once. A CPU is fastest while their activations fit its cache."""
        return 8 if self.device.type == "cpu" else 64

    def prepare(self, network: Any) -> Any:
        """Freeze a timm network, move it to the device, and rewrite its layers for speed. It is changed in place."""
        network.eval().requires_grad_(False)
        if isinstance(network, ResNet):
            _fold_batch_norms(network)
        network.to(self.device, self.dtype, memory_format=torch.channels_last)
        if isinstance(network, ResNet | VisionTransformer) and self._suits_onednn() and not self.gradients:
            pack(network)
        return network

    def _suits_onednn(self) -> bool:
        is_x86 = self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        has_dtype = self.dtype == torch.float32 or _has_bfloat16(self.device)
        return is_x86 and has_dtype and torch.backends.mkldnn.is_available()


def worth_computing(needed: Tensor) -> Tensor:
    """Find the places where `needed` is true. A GPU takes them all, which costs less than waiting to find out."""
    return needed.nonzero()[:, 0] if needed.is_cpu else torch.arange(len(needed), device=needed.device)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution before it: the same function in fewer steps."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
