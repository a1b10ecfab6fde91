"""Differentiable trust-region projections of Gaussian policies (Otto et al., ICLR 2021)."""

from metarl.projections.base import ProjectionLayer
from metarl.projections.entropy import (
    EntropyProjectionLayer,
    ExponentialEntropySchedule,
    LinearEntropySchedule,
)
from metarl.projections.frobenius import FrobeniusProjectionLayer
from metarl.projections.kl import KLProjectionLayer
from metarl.projections.wasserstein import WassersteinProjectionLayer

__all__ = [
    "EntropyProjectionLayer",
    "ExponentialEntropySchedule",
    "FrobeniusProjectionLayer",
    "KLProjectionLayer",
    "LinearEntropySchedule",
    "ProjectionLayer",
    "WassersteinProjectionLayer",
]
