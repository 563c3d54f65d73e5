"""Which device the networks run on, and at what precision."""

import os

import torch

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
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else has_cpu_bfloat16(device)
    )
    return torch.bfloat16 if native else torch.float32


def has_cpu_bfloat16(device: torch.device) -> bool:
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
