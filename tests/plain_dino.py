"""The `dino-small` recipe as its description reads: one photo and one pair at a time, with nothing stored or rounded.

It shares no step with the classifier. Only the fitted numbers and the matcher's layers are taken from the gallery.
"""

import json
import math
from itertools import product
from types import SimpleNamespace

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torchvision.transforms.functional import normalize, to_tensor

from corr_demo.research.plain import sinkhorn, transfer

CELLS = list(product(range(15), repeat=2))  # the top left patch of each, as (row, column)
CENTRES = torch.tensor([[(column + 1) / 8 - 1, (row + 1) / 8 - 1] for row, column in CELLS])
ON_BORDER = torch.tensor([bool({0, 14} & set(cell)) for cell in CELLS])


class PlainDino:
    def __init__(self, gallery_folder, matcher):
        self.network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True).eval()
        self.metric, self.matcher = load_file(next(gallery_folder.glob("metric/*"))), matcher
        self.fitted = json.loads(next(gallery_folder.glob("fitted/*")).read_text())
        sources = json.loads(next(gallery_folder.glob("index/*")).read_text())["sources"]
        self.column_of = dict(zip(sources, self.metric["classes"].tolist(), strict=True))

    def run_network(self, image):
        """The tokens after each block, and the class token's attention to the patches in block 10."""
        network, shape = self.network, (image.height // 14, image.width // 14)
        pixels = normalize(to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]
        tokens = torch.cat([network.cls_token, network.patch_embed.proj(pixels).flatten(2).mT], dim=1)
        steps = [tokens + resample_abs_pos_embed(network.pos_embed, list(shape))]
        for block in network.blocks:
            steps.append(block(steps[-1]))
        queries, keys, _ = (
            network.blocks[10].attn.qkv(network.blocks[10].norm1(steps[10]))[0].view(-1, 3, 6, 64).unbind(1)
        )
        attention = (torch.einsum("hd,thd->ht", queries[0], keys[1:]) / 8).softmax(1).mean(0)
        return [network.norm(each)[0] for each in steps[1:]], attention.view(shape)

    def affine(self, values, name):
        return values @ self.metric[name][:-1] + self.metric[name][-1]

    @torch.inference_mode()
    def describe(self, path):
        image = Image.open(path).convert("RGB")
        scale = max(8 / math.sqrt(image.width * image.height), 6 / min(image.size))
        small = [14 * round(side * scale) for side in image.size]
        glance, attention = self.run_network(image.resize(small, Image.Resampling.BICUBIC, reducing_gap=3))
        frame = subject_frame(attention.numpy(), np.array(image.size))
        blocks, attention = self.run_network(image.resize((224, 224), Image.Resampling.BICUBIC, frame, reducing_gap=3))

        patches = blocks[-1][1:].view(16, 16, -1)
        parts = [blocks[-1][0], (attention[..., None] * patches).sum((0, 1)), glance[-1][0]]
        embedding = torch.cat([weight * unit(part) for weight, part in zip((1, 1, 0.5), parts, strict=True)])
        cells = torch.stack([patches[row : row + 2, column : column + 2].mean((0, 1)) for row, column in CELLS])
        attended = torch.stack([attention[row : row + 2, column : column + 2].mean() for row, column in CELLS])
        saliency = self.affine(F.gelu(self.affine(cells, "saliency_hidden")), "saliency_out")[:, 0]
        evidence, head_start = self.affine(cells, "evidence_map").T, 1.5 * (attended / attended.mean() + 0.3).log()
        mixed = self.matcher.mix(torch.cat([blocks[each][1:] for each in (5, 7, 9, 11)], 1).T.reshape(1, -1, 16, 16))
        return SimpleNamespace(
            frame=frame,
            embedding=unit(self.affine(unit(embedding), "photo_map")),
            cells=unit(self.affine(cells, "cell_map")),
            importance=(1.5 * torch.tanh(saliency / 1.5) + attended.log()) / 2 - 0.6 * ON_BORDER,
            evidence=evidence,
            totals=torch.stack([each[(each + head_start).topk(9).indices].mean() for each in evidence]),
            description=self.matcher.head.describe(mixed + self.matcher.context(mixed))[0],
        )

    @torch.inference_mode()
    def score(self, query, candidate, source, method, evidence_setting):
        """The score, and each drawn box's cell with its partner's."""
        cosine = float(query.embedding @ candidate.embedding)
        if method == "knn":
            return cosine, []
        column = self.column_of[source]
        (ours, evidence), (theirs, _) = (importance_for(each, column) for each in (query, candidate))
        ranked, boxes = sorted(range(225), key=lambda cell: (evidence[cell] < 0, -ours[cell])), []
        for cell in ranked:
            if len(boxes) < 5 and all(np.abs(np.subtract(CELLS[cell], CELLS[box])).max() > 1 for box in boxes):
                boxes.append(cell)
        alike = self.matching_features(query) @ self.matching_features(candidate).T
        if method == "emd":
            rows, columns = [*boxes, *(cell for cell in ranked if cell not in boxes)][:64], theirs.topk(64).indices
            flows = sinkhorn(1 - alike[rows][:, columns], ours[rows].softmax(0), theirs[columns].softmax(0), 20)
            partners = columns[flows[:5].argmax(1)]
        else:
            landed = transfer(self.matcher.head, query.description, candidate.description, CENTRES[boxes])
            patches_away = 8 * torch.cdist(CENTRES[torch.cdist(landed, CENTRES).argmin(1)], CENTRES)
            partners = (theirs - patches_away**2 / 2).argmax(1)

        pairs = [pair for pair in zip(boxes, partners.tolist(), strict=True) if ours[pair[0]] >= ours[boxes[0]] - 1.6]
        weights = (ours[[box for box, _ in pairs]] / 2).softmax(0)
        weights *= math.exp(-evidence_setting * (query.totals.max() - query.totals[column]))
        least = min(self.metric["box_rules"][6], max(alike[pair] for pair in pairs))
        drawn = {pair: weight for pair, weight in zip(pairs, weights, strict=True) if alike[pair] >= least}
        by_boxes = sum(weight * query.cells[box] @ candidate.cells[partner] for (box, partner), weight in drawn.items())
        share = self.fitted["settings"]["whole_photo"]
        return share * cosine + (1 - share) * float(by_boxes), list(drawn)

    def matching_features(self, photo):
        """The matcher's middle scale, sampled at each cell's centre."""
        config = self.matcher.head.config
        maps = photo.description[:, 1].T.reshape(1, -1, config.side, config.side)
        sampled = F.grid_sample(maps, CENTRES[None, None] / config.extent, padding_mode="border", align_corners=True)
        return unit(sampled[0, :, 0].T)

    def probabilities(self, voters, class_sizes, method, familiarity):
        """Each voter is a (label, score). The photo's weakest check must be that of its class, as is usual."""
        share = 1 if method == "knn" else self.fitted["settings"]["whole_photo"]
        vote = SimpleNamespace(**self.fitted["votes"][round(4 * share)])
        usual_size, strengths = np.exp(np.log(list(class_sizes.values())).mean()), {}
        for label, size in class_sizes.items():
            scores = np.array([score for each, score in voters if each == label])
            mass = np.exp((scores - vote.background) / math.exp(vote.log_temperature)).sum()
            strengths[label] = (mass / (size / usual_size) ** vote.balance) ** math.exp(vote.log_sharpness)
        total, even, mixing = sum(strengths.values()) + 1, 1 / len(class_sizes), 1 / (1 + math.exp(-vote.slip_logit))
        odds_of_none = (1 - familiarity) / familiarity / 9
        mixing = 1 - (1 - mixing) / (1 + odds_of_none)
        return {
            label: (1 - mixing) * (strength + even) / total + mixing * even for label, strength in strengths.items()
        }


def importance_for(photo, column):
    """Each cell's importance for one class, and its evidence for that class against the three strongest others."""
    rivals = [each for each in photo.totals.argsort(descending=True).tolist() if each != column][:3]
    evidence = photo.evidence[column] - photo.evidence[rivals].mean(0) / 4
    evidence = (evidence - evidence.median()) / max(sorted(evidence)[198] - evidence.median(), 1)
    return photo.importance + 0.15 * evidence + 0.7 * (evidence - 3).relu(), evidence


def unit(vectors):
    return vectors / vectors.norm(dim=-1, keepdim=True)


def subject_frame(attention, size):
    """A box around the attention that stands out from the background. This leaves out the rule for panoramas."""
    weights = np.maximum(attention - 1.5 * np.median(attention), 0) + 1e-9
    step = size / attention.shape[::-1]
    places = (np.indices(attention.shape)[::-1].reshape(2, -1).T + 0.5) * step
    centre = np.average(places, 0, weights.ravel())
    deviation = np.sqrt(np.average((places - centre) ** 2, 0, weights.ravel()) + step**2 / 12)
    sides = np.minimum(3.6 * deviation, size)
    sides = np.minimum(np.maximum(sides, max(sides.max() / 1.25, 0.4 * size.min())), size)
    start = np.clip(centre - sides / 2, 0, size - sides)
    return (*start, *np.minimum(start + sides, size))
