"""DINOv2-S, which finds a photo's subject, feeds the bundled matcher, and is `dino-small`'s backbone."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from timm.layers import resample_abs_pos_embed
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from corr_demo.models.backbones import Network, load_pretrained
from corr_demo.models.runtime import Runtime

DINO_SMALL = "vit_small_patch14_dinov2.lvd142m"
TOKEN_SIDE = 14  # pixels
TOKEN_WIDTH = 384
BLOCKS = (5, 7, 9, 11)  # the matcher mixes the tokens of these blocks
_ATTENTIVE_BLOCK = 10  # its class token attends to the subject more than any other block's does


class VitOutputs(NamedTuple):
    summary: Tensor  # (B, 384): the class token
    maps: tuple[Tensor, ...]  # (B, 384, h, w) after each of BLOCKS
    attention: Tensor  # (B, h, w): where the class token looks; each sums to 1


class Glance(NamedTuple):
    """The outputs for small copies of whole photos. Each one's tokens run row by row, padded to the longest."""

    summary: Tensor  # (B, 384)
    tokens: Tensor  # (B, T, 384)
    attention: Tensor  # (B, T)


class Dino(Network):
    """timm's DINOv2-S, run block by block because timm neither returns attention nor caches position embeddings."""

    def __init__(self, runtime: Runtime) -> None:
        network, sha256 = load_pretrained(DINO_SMALL)
        positions = network.pos_embed.detach().clone().to(runtime.device)
        super().__init__(network, runtime, sha256)
        self._positions = cache(lambda *shape: resample_abs_pos_embed(positions, list(shape)).to(runtime.dtype))

    def __call__(self, pixels: Tensor, *, precise: bool = False) -> VitOutputs:
        """Run RGB pixels from 0 to 255, (B, 14·h, 14·w, 3), through the network, and return float32 outputs.

        With `precise`, attention is not rounded to the runtime's precision, which is slower on a CPU.
        """
        shape = pixels.shape[1] // TOKEN_SIDE, pixels.shape[2] // TOKEN_SIDE
        steps, attention = self._run(pixels, self._positions(*shape), None, precise)
        kept = [self._network.norm(steps[block]).float() for block in BLOCKS]
        return VitOutputs(
            kept[-1][:, 0], tuple(each[:, 1:].mT.unflatten(2, shape) for each in kept), attention.unflatten(1, shape)
        )

    def glance(self, pictures: Sequence[Tensor]) -> Glance:
        """Run pictures of any shapes, each (14·h, 14·w, 3), as one batch."""
        tiled = [
            each.unflatten(1, (-1, TOKEN_SIDE)).unflatten(0, (-1, TOKEN_SIDE)).transpose(1, 2) for each in pictures
        ]
        strips = pad_sequence([each.flatten(0, 2) for each in tiled], batch_first=True)
        positions = [self._positions(*each.shape[:2])[0] for each in tiled]
        mask = None
        if len(set(map(len, positions))) > 1:
            mask = pad_sequence([each.new_zeros(len(each)) for each in positions], True, -torch.inf)[:, None, None]
        steps, attention = self._run(strips, pad_sequence(positions, batch_first=True), mask, precise=False)
        tokens = self._network.norm(steps[-1]).float()
        return Glance(tokens[:, 0], tokens[:, 1:], attention)

    def _run(
        self, pixels: Tensor, positions: Tensor, mask: Tensor | None, precise: bool
    ) -> tuple[list[Tensor], Tensor]:
        """Return the tokens after each block, and the class token's attention to the other tokens."""
        patches = self._network.patch_embed.proj(self._normalise(pixels)).flatten(2).mT
        tokens = torch.cat([self._network.cls_token.expand(len(patches), -1, -1), patches], dim=1) + positions
        fused, steps = precise or not tokens.is_cpu or tokens.dtype == torch.float32, []
        for number, block in enumerate(self._network.blocks):
            layer = block.attn
            queries, keys, values = (
                layer.qkv(block.norm1(tokens)).unflatten(-1, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4)
            )
            if number == _ATTENTIVE_BLOCK:
                attention = _logits(queries[:, :, :1], keys, mask)[:, :, 0, 1:].float().softmax(-1).mean(1)
            if fused:
                mixed = F.scaled_dot_product_attention(queries, keys, values, mask)
            else:
                mixed = _logits(queries, keys, mask).softmax(-1) @ values
            tokens = tokens.addcmul(layer.proj(mixed.transpose(1, 2).flatten(2)), block.ls1.gamma)
            tokens = tokens.addcmul(block.mlp(block.norm2(tokens)), block.ls2.gamma)
            steps.append(tokens)
        return steps, attention


def _logits(queries: Tensor, keys: Tensor, mask: Tensor | None) -> Tensor:
    logits = queries * keys.shape[-1] ** -0.5 @ keys.mT
    return logits if mask is None else logits.add_(mask)
