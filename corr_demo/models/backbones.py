"""Frozen pretrained networks that turn pixels into feature maps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import PretrainedCfg, ResNet, VisionTransformer
from torch import Tensor, nn

from corr_demo.common.digests import digest, file_digest
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.models import inaturalist
from corr_demo.models.compiling import Compiled
from corr_demo.models.exporting import Export
from corr_demo.models.runtime import Runtime

_WEIGHTS_FILE = "model.safetensors"
_IMAGENET_CLASSES = 1000


class Network:
    """A frozen timm network that takes RGB pixels. It takes ownership of `network`."""

    def __init__(self, network: Any, runtime: Runtime, sha256: str) -> None:
        self.sha256, self._precision = sha256, runtime.dtype
        # A conversion is cached under the weights' hash, and starts from float32.
        self._is_compiled = runtime.compiles and bool(sha256) and isinstance(network, ResNet | VisionTransformer)
        self._runtime = runtime = replace(runtime, dtype=torch.float32) if self._is_compiled else runtime
        self._mean, self._std = (
            255 * torch.tensor(network.pretrained_cfg[key], device=runtime.device) for key in ("mean", "std")
        )
        self._network = runtime.prepare(network)

    def _fastest(self, export: Export, name: str = "") -> Callable[..., tuple[Tensor, ...]]:
        """Return a module that is made of this network's layers, compiled if it can be."""
        return Compiled(export, self.sha256 + name, self._precision) if self._is_compiled else export.module

    def _normalise(self, pixels: Tensor) -> Tensor:
        return ((pixels.to(self._runtime.device) - self._mean) / self._std).to(self._runtime.dtype).permute(0, 3, 1, 2)


class _Reader(nn.Module):
    """A timm network that gives its maps after some stages or blocks, and then its class token if `with_token`."""

    def __init__(self, network: Any, layers: tuple[int, ...], with_token: bool) -> None:
        super().__init__()
        self.network, self._layers, self._with_token = network, layers, with_token

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        options = {"indices": list(self._layers), "norm": True, "stop_early": True, "intermediates_only": True}
        if not self._with_token:
            return tuple(self.network.forward_intermediates(pixels, **options))
        maps, tokens = zip(
            *self.network.forward_intermediates(pixels, **options, return_prefix_tokens=True), strict=True
        )
        return *maps, tokens[-1][:, 0]


class Backbone(Network):
    """Any timm network, read at one of its stages or blocks."""

    def __init__(self, network: Any, layer: int, runtime: Runtime, sha256: str = "") -> None:
        self.imagenet_layer = None
        self.is_vit = isinstance(network, VisionTransformer) and network.has_class_token
        if isinstance(network, ResNet) and network.num_classes == _IMAGENET_CLASSES:
            self.imagenet_layer = torch.cat([network.fc.weight.T, network.fc.bias[None]]).detach().to(runtime.device)
        super().__init__(network, runtime, sha256)
        self._layer = layer
        self._readers: dict[str, Callable[..., tuple[Tensor, ...]]] = {}

    @classmethod
    def pretrained(cls, name: str, side: int, runtime: Runtime, weights: memoryview | None = None) -> "Backbone":
        """Load a timm model by name, for square inputs of `side` pixels, or the iNaturalist network's `weights`."""
        if weights:
            return cls(inaturalist.network_from(bytes(weights)), -1, runtime, digest(weights))
        network, sha256 = load_pretrained(name, side)
        if not hasattr(network, "forward_intermediates"):
            raise CorrDemoError(f"The backbone {name} gives no feature maps; choose another timm model")
        return cls(network, -1, runtime, sha256)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Compute feature maps: RGB from 0 to 255, (B, side, side, 3) → float32 (B, C, h, w)."""
        return self._read(pixels, (self._layer,), with_token=False)[0]

    def summary_and_maps(self, pixels: Tensor, blocks: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """Return a ViT's class token, (B, C), and its maps after the `blocks`, which count back from −1.

        Any other network gives its last maps alone, and their mean.
        """
        if self.is_vit:
            *kept, summary = self._read(pixels, tuple(blocks), with_token=True)
            return summary, kept
        maps = self(pixels)
        return maps.mean((2, 3)), [maps]

    def _read(self, pixels: Tensor, layers: tuple[int, ...], *, with_token: bool) -> list[Tensor]:
        normalised = self._normalise(pixels)
        if (name := f"{normalised.shape[1:]} {layers} {with_token}") not in self._readers:
            export = Export(_Reader(self._network, layers, with_token), torch.zeros(2, *normalised.shape[1:]))
            self._readers[name] = self._fastest(export, name)
        return [each.float() for each in self._readers[name](normalised)]


def load_pretrained(name: str, side: int | None = None) -> tuple[Any, str]:
    """Load a pretrained timm model, and return it with the hash of its weights."""
    config = _pretrained_config(name)
    weights = _fetch_weights(str(config.hf_hub_id))
    sized: dict[str, Any] = {"img_size": side} if config.fixed_input_size else {}
    overlay = {"file": str(weights), "custom_load": False}  # or some models would be read as NumPy archives
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **sized)
    return network, file_digest(weights)


def _pretrained_config(name: str) -> PretrainedCfg:
    # Accept only models that timm lists, so that a gallery's manifest cannot point at any repository or folder.
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or not config.hf_hub_id:
        raise CorrDemoError(f"timm has no pretrained backbone named {name!r}")
    return config


def _fetch_weights(repository: str) -> Path:
    cached = try_to_load_from_cache(repository, _WEIGHTS_FILE)  # tried first, so that start-up works offline
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _WEIGHTS_FILE))
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        raise CorrDemoError(
            f"Cannot download the weights {repository} from the Hugging Face Hub ({first_line(error)}). "
            f"Run `hf download {repository} {_WEIGHTS_FILE}` where there is a network, and copy that cache to HF_HOME"
        ) from error
