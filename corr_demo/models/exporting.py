"""Convert a torch module to OpenVINO's files: `python -m corr_demo.models.exporting JOB FILE`.

This is a program of its own because `torch.export` patches torch while it runs, which would break other threads' work.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Export(NamedTuple):
    """A float32 module that takes one tensor and returns a tuple of them."""

    module: nn.Module
    example: Tensor  # an input; if its first axis is not free, that has one item
    free_axes: tuple[int, ...] = (0,)  # those of the input that may have any length, and have 2 or more in the example


def import_openvino() -> Any:
    """Import OpenVINO without its telemetry package, which would report the import. It then uses a stub of its own."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def write(export: Export, path: Path) -> None:
    openvino, free = import_openvino(), dict.fromkeys(export.free_axes, torch.export.Dim.DYNAMIC)
    program = torch.export.export(export.module.eval(), (export.example,), dynamic_shapes=[free])
    program = program.run_decompositions({})  # which rewrites the steps that work in place
    shape = [-1 if axis in free else length for axis, length in enumerate(export.example.shape)]
    openvino.save_model(openvino.convert_model(program, input=[shape]), path, compress_to_fp16=False)


if __name__ == "__main__":
    write(Export(*torch.load(sys.argv[1], weights_only=False)), Path(sys.argv[2]))
