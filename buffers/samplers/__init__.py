"""Rules for choosing rows."""

from .base import Sampler, Uniform
from .prioritized import LAP, PSER, Prioritized
from .rank import Rank
from .sum_tree import SumTree
from .top_k import TopK

__all__ = ["LAP", "PSER", "Prioritized", "Rank", "Sampler", "SumTree", "TopK", "Uniform"]
