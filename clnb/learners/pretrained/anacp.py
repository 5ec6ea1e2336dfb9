"""AnaCP (Momeni, Xiao and Liu, NeurIPS 2025)."""

from typing import Annotated

from pydantic import Field

from clnb.learners.pretrained.ranpac import RanPAC
from clnb.models.contrastive_ridge import ContrastiveRidge
from clnb.models.readouts import ClassMeans
from clnb.settings import Count, Rate, Repeats


class AnaCP(RanPAC):
    """Ridge regression moves the classes apart, and a second one tells them apart.

    Each class gets a target: its mean, pushed away from the others'. Wide random layers over the
    frozen features are regressed onto those targets. As that projection changes with every task,
    the classifier on top is fitted anew, to samples that are drawn from the classes' Gaussians.

    Citation: Momeni, Xiao and Liu, AnaCP: Toward Upper-Bound Continual Learning via Analytic
    Contrastive Projection, NeurIPS 2025.

    Departures: the targets are whitened twice, as in the authors' code. The covariance is exact,
    and rounded as `slda`'s is. Their results adapt the network on the first task, which
    `adapt` does here with RanPAC's corrections.

    Defaults: the authors'.
    """

    name = "anacp"

    units = 5000
    ridge: Rate = 100
    """λ of both regressions."""
    projections: Annotated[Count, Field(le=100)] = 3
    """The random layers whose outputs are averaged. Each keeps 4 × units² bytes."""
    drawn: Repeats = 100
    """The samples of each class that the classifier is fitted to."""

    def make_classifier(self, width: int) -> ClassMeans:
        return ContrastiveRidge(width, self.units, self.ridge, self.projections, self.drawn)
