"""DINOv2-S, which finds a photo's subject, feeds the bundled matcher, and is `dino-small`'s backbone."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from corr_demo.models.backbones import Network, load_pretrained
from corr_demo.models.exporting import Export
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


class _Blocks(nn.Module):
    """The transformer, run block by block because timm returns no attention."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.blocks, self.norm = network.blocks, network.norm

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return the class token's attention to the other tokens, and then the tokens after each of BLOCKS."""
        kept = []
        for number, block in enumerate(self.blocks):
            layer = block.attn
            queries, keys, values = (
                layer.qkv(block.norm1(tokens)).unflatten(-1, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4)
            )
            if number == _ATTENTIVE_BLOCK:
                logits = queries[:, :, :1] * layer.scale @ keys.transpose(2, 3)
                attention = (logits if mask is None else logits + mask)[:, :, 0, 1:].float().softmax(-1).mean(1)
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask)
            tokens = tokens + layer.proj(mixed.transpose(1, 2).flatten(2)) * block.ls1.gamma
            tokens = tokens + block.mlp(block.norm2(tokens)) * block.ls2.gamma
            if number in BLOCKS:
                kept.append(self.norm(tokens).float())
        return attention, *kept


class Dino(Network):
    """timm's DINOv2-S, for pictures of any shape."""

    def __init__(self, runtime: Runtime) -> None:
        network, sha256 = load_pretrained(DINO_SMALL)
        positions = network.pos_embed.detach().clone().to(runtime.device)
        super().__init__(network, runtime, sha256)
        dtype = self._runtime.dtype
        self._positions = cache(lambda *shape: resample_abs_pos_embed(positions, list(shape)).to(dtype))
        self._blocks = self._fastest(Export(_Blocks(self._network), torch.zeros(2, 65, TOKEN_WIDTH), free_axes=(0, 1)))

    def __call__(self, pixels: Tensor) -> VitOutputs:
        """Run RGB pixels from 0 to 255, (B, 14·h, 14·w, 3), through the network, and return float32 outputs."""
        shape = pixels.shape[1] // TOKEN_SIDE, pixels.shape[2] // TOKEN_SIDE
        attention, *kept = self._blocks(self._tokens(pixels))
        return VitOutputs(
            kept[-1][:, 0], tuple(each[:, 1:].mT.unflatten(2, shape) for each in kept), attention.unflatten(1, shape)
        )

    def glance(self, pictures: Sequence[Tensor]) -> Glance:
        """Run pictures of any shapes, each (14·h, 14·w, 3)."""
        inputs = [self._tokens(each[None])[0] for each in pictures]
        if self._is_compiled or len(inputs) == 1:  # a compiled network takes no mask
            outputs = [self._blocks(each[None]) for each in inputs]
            attention, tokens = (pad_sequence([each[at][0] for each in outputs], batch_first=True) for at in (0, -1))
        else:
            mask = pad_sequence([each.new_zeros(len(each)) for each in inputs], True, -torch.inf)[:, None, None]
            attention, *_, tokens = self._blocks(pad_sequence(inputs, batch_first=True), mask)
        return Glance(tokens[:, 0], tokens[:, 1:], attention)

    def _tokens(self, pixels: Tensor) -> Tensor:
        """Embed the class token and the patches, each with its position: (B, 14·h, 14·w, 3) → (B, 1 + h·w, 384)."""
        layer, pixels = self._network.patch_embed.proj, self._normalise(pixels)
        squares = pixels.unfold(2, TOKEN_SIDE, TOKEN_SIDE).unfold(3, TOKEN_SIDE, TOKEN_SIDE).permute(0, 2, 3, 4, 5, 1)
        # A convolution would give the same, but is prepared anew for each shape of picture.
        patches = F.linear(squares.flatten(3).flatten(1, 2), layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)
        tokens = torch.cat([self._network.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        return tokens + self._positions(*squares.shape[1:3])
