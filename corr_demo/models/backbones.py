"""Frozen pretrained networks that turn pixels into feature maps."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import PretrainedCfg, ResNet, VisionTransformer
from torch import Tensor

from corr_demo.common.digests import digest, file_digest
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.models import inaturalist
from corr_demo.models.runtime import Runtime

_WEIGHTS_FILE = "model.safetensors"
_IMAGENET_CLASSES = 1000


class Network:
    """A frozen timm network that takes RGB pixels. It takes ownership of `network`."""

    def __init__(self, network: Any, runtime: Runtime, sha256: str = "") -> None:
        self.sha256, self._runtime = sha256, runtime
        self._mean, self._std = (
            255 * torch.tensor(network.pretrained_cfg[key], device=runtime.device) for key in ("mean", "std")
        )
        self._network = runtime.prepare(network)

    def _normalise(self, pixels: Tensor) -> Tensor:
        return ((pixels.to(self._runtime.device) - self._mean) / self._std).to(self._runtime.dtype).permute(0, 3, 1, 2)


class Backbone(Network):
    """Any timm network, read at one of its stages or blocks."""

    def __init__(self, network: Any, layer: int, runtime: Runtime, sha256: str = "") -> None:
        self.imagenet_layer = None
        self.is_vit = isinstance(network, VisionTransformer) and network.has_class_token
        if isinstance(network, ResNet) and network.num_classes == _IMAGENET_CLASSES:
            self.imagenet_layer = torch.cat([network.fc.weight.T, network.fc.bias[None]]).detach().to(runtime.device)
        super().__init__(network, runtime, sha256)
        self._read = partial(
            self._network.forward_intermediates, indices=[layer], norm=True, stop_early=True, intermediates_only=True
        )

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
        return self._read(self._normalise(pixels))[0].float()

    def summary_and_maps(self, pixels: Tensor, blocks: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """Return a ViT's class token, (B, C), and its maps after the `blocks`, which count back from −1.

        Any other network gives its last maps alone, and their mean.
        """
        if self.is_vit:
            read = self._read(self._normalise(pixels), indices=list(blocks), return_prefix_tokens=True)
            return read[-1][1][:, 0].float(), [maps.float() for maps, _ in read]
        maps = self(pixels)
        return maps.mean((2, 3)), [maps]


def load_pretrained(name: str, side: int | None = None) -> tuple[Any, str]:
    """Load a pretrained timm model, and return it with the hash of its weights."""
    config = _pretrained_config(name)
    weights = _fetch_weights(str(config.hf_hub_id))
    sized: dict[str, Any] = {"img_size": side} if config.fixed_input_size else {}
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(weights)}, **sized)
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
