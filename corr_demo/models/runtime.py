"""How the networks run: on which device, at what precision, and how many photos at once."""

import logging
import os
import platform
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import psutil
import torch
from timm.models import ResNet
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from corr_demo.errors import CorrDemoError, first_line

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    """Every pretrained network is loaded through one of these, so nothing else needs to know the hardware."""

    device: torch.device
    dtype: torch.dtype
    compiles: bool = False  # whether ViTs and ResNets run in OpenVINO, which passes no gradients

    @classmethod
    def choose(cls, device: str | torch.device | None = None) -> "Runtime":
        """Use the given device, or CORR_DEMO_DEVICE, or else CUDA if there is a GPU that works, or else the CPU."""
        if device := device or os.environ.get("CORR_DEMO_DEVICE", "").strip().lower():
            return cls.on(_usable(device))
        try:
            return cls.on(_usable("cuda" if torch.cuda.is_available() else "cpu"))
        except CorrDemoError as error:
            logging.getLogger(__name__).warning(f"{error}. The CPU runs in its place")
            return cls.on(torch.device("cpu"))

    @classmethod
    def on(cls, device: torch.device) -> "Runtime":
        """The precision is bfloat16 where the device has it, unless CORR_DEMO_PRECISION says otherwise."""
        has_bfloat16 = _has_bfloat16(device)
        name = os.environ.get("CORR_DEMO_PRECISION") or ("bfloat16" if has_bfloat16 else "float32")
        if name not in _PRECISIONS:
            raise CorrDemoError(f"CORR_DEMO_PRECISION is {name!r}; use {' or '.join(_PRECISIONS)}")
        is_x86 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
        return cls(device, _PRECISIONS[name], compiles=is_x86 and (has_bfloat16 or name == "float32"))

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def batch_size(self) -> int:
        """The photos that go through a network at once. A CPU is fastest while their activations fit its cache."""
        return 8 if self.device.type == "cpu" else 64

    def free_memory(self) -> int:
        """Return how many bytes the device has to spare."""
        return (
            torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else psutil.virtual_memory().available
        )

    def prepare(self, network: Any) -> Any:
        """Freeze a timm network and move it to the device. It is changed in place."""
        network.eval().requires_grad_(False)
        if isinstance(network, ResNet):
            _fold_batch_norms(network)
        return network.to(self.device, self.dtype, memory_format=torch.channels_last)


def worth_computing(needed: Tensor) -> Tensor:
    """Find the places where `needed` is true. A GPU takes them all, which costs less than waiting to find out."""
    return needed.nonzero()[:, 0] if needed.is_cpu else torch.arange(len(needed), device=needed.device)


def _usable(name: str | torch.device) -> torch.device:
    """Return a device once it has computed something. torch also lists GPUs that it has no kernels for."""
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise CorrDemoError(f'Unknown device {name!r}; use "cpu", "cuda", "cuda:1" or "mps"') from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise CorrDemoError("CUDA was asked for, and torch finds no GPU")
    try:
        if device.type not in ("cpu", "meta"):
            ones = torch.ones(8, 8, device=device)
            (ones @ ones).sum().item()
    except Exception as error:  # each kind of device fails in its own way
        raise CorrDemoError(f"torch cannot use the device {device}: {first_line(error):.200}") from error
    return device


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The oldest torch that we take cannot list them.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16"))


def _fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution before it: the same function in fewer steps."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
