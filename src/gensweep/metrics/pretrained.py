"""Features of any pictures, from a small network that was trained on ImageNet.

It is ResNet-18 with the weights of Wightman, Touvron and Jégou 2021, up to its third stage, on images of 64 × 64. That
is quick on a CPU, but distances in these features cannot be compared with published FID.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F
lazy from huggingface_hub import hf_hub_download
lazy from torchvision.models import resnet18

REPOSITORY, SIDE = "timm/resnet18.a1_in1k", 64
MEAN, SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@cache
def download() -> Path | None:
    """The weights, 47 MB, from Hugging Face's cache or else from its hub. None if neither has them."""
    for cached_only in (True, False):
        try:
            return Path(hf_hub_download(REPOSITORY, "model.safetensors", local_files_only=cached_only))
        except Exception:  # Which kind depends on the hub's HTTP client, and that on its version.
            continue
    return None


class PretrainedFeatures(nn.Module):
    def __init__(self, weights: Path, shape: Sequence[int]) -> None:
        super().__init__()
        with torch.device("meta"):
            network = resnet18()
        network.load_state_dict(load_file(weights), assign=True)
        stages = "conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3"
        self.layers = nn.Sequential(*(getattr(network, name) for name in stages)).eval()
        self.shape = tuple(shape) if len(shape) == 3 else (1, *shape)

    @torch.no_grad()
    def features_of(self, rows: np.ndarray) -> np.ndarray:
        """256 for each row of pixels in [-1, 1]."""
        mean, sd = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, SD))
        found = []
        for some in torch.as_tensor(rows).float().view(-1, *self.shape).split(32):
            x = (F.interpolate((some + 1) / 2, (SIDE, SIDE), mode="bilinear", antialias=True) - mean) / sd
            found.append(self.layers(x.contiguous(memory_format=torch.channels_last)).mean(dim=(2, 3)))
        return torch.cat(found).double().numpy()
