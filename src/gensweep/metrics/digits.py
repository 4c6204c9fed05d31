"""The thesis's image scores (Gürsu 2023, Eqs. 2.7 and 2.8), on a small digit classifier in place of Inception.

They cannot be compared with published FID or Inception scores.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from scipy.special import rel_entr
from torch import nn

from gensweep import files

EPOCHS = 3


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """‖μ₁ - μ₂‖² + tr(Σ₁ + Σ₂ - 2 (Σ₁ Σ₂)^½), between Gaussians fitted to two sets of rows."""
    a, b = (np.atleast_2d(np.cov(rows, rowvar=False)) for rows in (first, second))
    root_trace = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    return float(np.square(first.mean(axis=0) - second.mean(axis=0)).sum() + np.trace(a + b) - 2 * root_trace)


def classifier_score(probabilities: np.ndarray) -> float:
    """exp E KL(p(y|x) ‖ p(y)): from 1 up to the number of classes."""
    return float(np.exp(rel_entr(probabilities, probabilities.mean(axis=0)).sum(axis=1).mean()))


class PrincipalComponents:
    """Features for images without labels: their coordinates along the training images' 64 leading components."""

    def __init__(self, images: np.ndarray) -> None:
        some = images[:1000].astype(float)
        self.axes = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][:64].T

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return images @ self.axes


class DigitClassifier(nn.Module):
    """Trained on first use, and then read from `cache`."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, shape: tuple[int, int], cache: Path) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.features = nn.Sequential(
                nn.Unflatten(1, (1, *shape)),
                nn.Conv2d(1, 16, 5, stride=2, padding=2),
                nn.ReLU(),
                nn.Conv2d(16, 32, 3, stride=2, padding=1),
                nn.ReLU(),
                nn.Flatten(),
                nn.Linear(32 * -(-shape[0] // 4) * -(-shape[1] // 4), 64),
                nn.ReLU(),
            )
            self.classes = nn.Linear(64, 10)
            if not cache.exists():
                self._learn(torch.as_tensor(images).float(), torch.as_tensor(labels))
                files.write(cache, save(self.state_dict()))
        self.load_state_dict(load_file(cache))

    def _learn(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(images)).split(128)]
        optimizer = torch.optim.Adam(self.parameters(), 5e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
        for batch in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.classes(self.features(images[batch])), labels[batch]).backward()
            optimizer.step()
            schedule.step()

    @torch.no_grad()
    def features_of(self, images: np.ndarray) -> np.ndarray:
        """64 for each image."""
        return torch.cat([self.features(some) for some in torch.as_tensor(images).float().split(500)]).double().numpy()

    @torch.no_grad()
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Of the 10 classes."""
        return self.classes(torch.as_tensor(features).float()).double().softmax(dim=1).numpy()
