"""Streaming linear discriminant analysis (Hayes and Kanan, CVPR Workshops 2020)."""

from typing import Annotated

from pydantic import Field

from clnb.learners.parts.closed_form import ClosedForm
from clnb.models.readouts import Discriminant
from clnb.settings import Share


class SLDA(ClosedForm):
    """Class means, with distances measured by one shared covariance.

    Directions in which every class varies a lot count for little. The means and the covariance are
    sums, so the result is that of seeing all the data at once.

    Citation: Hayes and Kanan, Lifelong Machine Learning with Deep Streaming Linear Discriminant
    Analysis, CVPR Workshops 2020.

    Departures: the covariance is exact. The authors' running form depends on the samples' order.

    Defaults: the shrinkage follows the number of samples, by a rule that was chosen on held-out
    CIFAR-100 images. The authors' `shrinkage=0.0001` needs many more samples than features.
    """

    name = "slda"
    search_space = {"shrinkage": (1e-5, 0.5)}

    shrinkage: Annotated[Share, Field(gt=0)] | None = None
    """ε: the share of the identity that is mixed into the covariance. `None` adds the mean
    variance, times the features over the samples, in every direction."""

    def make_classifier(self, width: int) -> Discriminant:
        return Discriminant(width, self.shrinkage)
