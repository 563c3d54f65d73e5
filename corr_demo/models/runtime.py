"""Which device the networks run on, and at what precision."""

import os

import torch
from torch import Tensor

from corr_demo.errors import CorrDemoError

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """The device asked for; otherwise CUDA when present, otherwise the CPU."""
    chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise CorrDemoError("CUDA was asked for, and torch finds no GPU")
    return chosen


def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor has it natively, unless CORR_DEMO_PRECISION says otherwise."""
    if name := os.environ.get("CORR_DEMO_PRECISION"):
        if name not in _PRECISIONS:
            raise CorrDemoError(f"CORR_DEMO_PRECISION is {name!r}; use {' or '.join(_PRECISIONS)}")
        return _PRECISIONS[name]
    return torch.bfloat16 if _has_bfloat16(device) else torch.float32


def suits_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available() and (dtype == torch.float32 or _has_bfloat16(device))


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def photos_at_once(device: torch.device) -> int:
    """For a network. A processor is fastest while their activations fit its cache."""
    return 8 if device.type == "cpu" else 64


def worth_computing(needed: Tensor) -> Tensor:
    """The places where `needed` is true. On a GPU it is all of them, which costs less than waiting to find out."""
    return needed.nonzero()[:, 0] if needed.is_cpu else torch.arange(len(needed), device=needed.device)
