"""Run a frozen network through OpenVINO, which is faster than torch on an x86 processor."""

import logging
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import timm
import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from torch import Tensor

from corr_demo.common.digests import code_digest, digest, file_digest, to_json
from corr_demo.errors import first_line
from corr_demo.models import exporting
from corr_demo.models.exporting import Export, import_openvino

_PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16"}
_MOST_STREAMS = 8
_GRAPH, _WEIGHTS = "network.xml", "network.bin"


class Compiled:
    """Stands in for a module. It is converted at its first use, and kept in the user's cache.

    If that cannot be done, the module itself runs.
    """

    def __init__(self, export: Export, name: str, dtype: torch.dtype) -> None:
        """The `name` has to tell apart any two modules that have the same layers, as a hash of their weights does."""
        self._export, self._name, self._dtype, self._lock = export, name, dtype, Lock()
        self._requests: list[Any] = []

    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        with self._lock:  # a request serves one thread at a time, and a call takes all the cores anyway
            if self._network is None:
                return self._export.module(batch)
            parts = batch.contiguous().split(1 if self._takes_one else len(batch))
            self._requests += (self._network.create_infer_request() for _ in parts[len(self._requests) :])
            requests = self._requests[: len(parts)]
            for request, part in zip(requests, parts, strict=True):
                request.start_async(part.numpy())
            for request in requests:
                request.wait()
            # NumPy copies them out, since torch would leave its threads spinning on the cores.
            outputs = zip(*([each.data for each in request.output_tensors] for request in requests), strict=True)
            return tuple(torch.from_numpy(np.concatenate(each)) for each in outputs)

    @property
    def _takes_one(self) -> bool:
        """If so, each core takes an item of its own, which suits a network of many small steps."""
        return 0 not in self._export.free_axes

    @cached_property
    def _network(self) -> Any:
        options = {
            "INFERENCE_PRECISION_HINT": _PRECISIONS[self._dtype],
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": min(torch.get_num_threads(), _MOST_STREAMS) if self._takes_one else 1,
            "ENABLE_CPU_PINNING": False,  # torch and other programs share the cores
        }
        try:
            openvino = import_openvino()
            return openvino.Core().compile_model(self._folder(openvino.__version__) / _GRAPH, "CPU", options)
        except Exception as error:  # whatever it is, torch can still give the answer
            logging.getLogger(__name__).warning(f"Cannot use OpenVINO, so answers are slower: {first_line(error)}")
            return None

    def _folder(self, release: str) -> Path:
        """Find the converted network, or make it in place of one that is damaged or from other releases."""
        network = digest(to_json([self._name, repr(self._export.module), self._export.example.shape]))
        parent = cached_assets_path("corr-demo", "networks", network[:16])
        made_by = [release, timm.__version__, code_digest(Path(__file__).parent)]
        with FileLock(parent / ".lock"):
            for folder in parent.glob("*/"):
                if folder.name == _name_for(folder, made_by):
                    return folder
                shutil.rmtree(folder, ignore_errors=True)  # Windows keeps one that is in use
            return self._convert(parent, made_by)

    def _convert(self, parent: Path, made_by: list[str]) -> Path:
        print("Converting a network for OpenVINO, which is needed only once", file=sys.stderr)
        with TemporaryDirectory(dir=parent) as scratch:
            job, folder = Path(scratch, "job.pt"), Path(scratch, "converted")
            torch.save(tuple(self._export), job)
            command = [sys.executable, "-P", "-m", exporting.__name__, str(job), str(folder / _GRAPH)]
            # The package may be on this process's path without being installed, as it is in a Space.
            variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONUTF8": "1"}
            done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", errors="replace")
            if done.returncode:
                raise RuntimeError(done.stderr.strip().rpartition("\n")[2] or "the conversion was killed")
            return folder.rename(parent / _name_for(folder, made_by))


def _name_for(folder: Path, made_by: list[str]) -> str:
    paths = (folder / _GRAPH, folder / _WEIGHTS)
    return digest(to_json(made_by + [file_digest(path) for path in paths if path.is_file()]))[:16]
