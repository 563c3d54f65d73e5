"""DINOv2-S, which finds a photo's subject, feeds the bundled matcher, and is `dino-small`'s backbone."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from corr_demo.backbones import Network, load_pretrained
from corr_demo.recipes import DINO_SMALL

TOKEN_SIDE = 14  # pixels
TOKEN_WIDTH = 384
BLOCKS = (5, 7, 9, 11)  # whose tokens the matcher mixes
_ATTENTIVE_BLOCK = 10  # its class token attends to the subject more than any other block's does


class Sight(NamedTuple):
    summary: Tensor  # (B, 384): the class token
    maps: tuple[Tensor, ...]  # (B, 384, h, w) after each of BLOCKS
    attention: Tensor  # (B, h, w): where the class token looks; each sums to 1


class Dino(Network):
    """timm's network, stepped through here because timm neither gives out attention nor caches resized positions."""

    def __init__(self, device: torch.device) -> None:
        network, sha256 = load_pretrained(DINO_SMALL.backbone)
        positions = network.pos_embed.detach().clone().to(device)
        super().__init__(network, device, sha256)
        self._positions = cache(lambda *shape: resample_abs_pos_embed(positions, list(shape)).to(self._dtype))

    def __call__(self, pixels: Tensor, *, precise: bool = False) -> Sight:
        """RGB from 0 to 255, (B, 14·h, 14·w, 3) → float32. `precise` attention is not rounded, and slower on a CPU."""
        patches = self._network.patch_embed.proj(self._normalise(pixels))
        shape = patches.shape[2:]
        tokens = torch.cat([self._network.cls_token.expand(len(patches), -1, -1), patches.flatten(2).mT], dim=1)
        steps = list(_steps(self._network.blocks, tokens + self._positions(*shape), precise))
        kept = [self._network.norm(steps[block][0]).float() for block in BLOCKS]
        attention = steps[_ATTENTIVE_BLOCK][1][..., 1:].softmax(-1).mean(1)
        return Sight(
            kept[-1][:, 0], tuple(each[:, 1:].mT.unflatten(2, shape) for each in kept), attention.unflatten(1, shape)
        )


def _steps(blocks: Any, tokens: Tensor, precise: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """The tokens after each block, with its class token's attention logits, (B, heads, tokens)."""
    for block in blocks:
        layer = block.attn
        queries, keys, values = (
            layer.qkv(block.norm1(tokens)).unflatten(-1, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4)
        )
        logits = (queries[:, :, :1] if precise else queries) * layer.scale @ keys.mT
        mixed = F.scaled_dot_product_attention(queries, keys, values) if precise else logits.softmax(-1) @ values
        tokens = tokens.addcmul(layer.proj(mixed.transpose(1, 2).flatten(2)), block.ls1.gamma)
        tokens = tokens.addcmul(block.mlp(block.norm2(tokens)), block.ls2.gamma)
        yield tokens, logits[:, :, 0].to(torch.float32, copy=True)
