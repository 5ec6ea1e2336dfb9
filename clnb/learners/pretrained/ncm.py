"""The nearest class mean (Mensink, Verbeek, Perronnin and Csurka, TPAMI 2013)."""

from clnb.learners.parts.closed_form import ClosedForm
from clnb.models.readouts import ClassMeans


class NCM(ClosedForm):
    """Keep each class's mean features, and answer with the nearest.

    The network is frozen and nothing is trained. A class is one vector, which no later class
    changes. It is the least that any method on a pretrained network must beat.

    Citation: Mensink et al., TPAMI 2013; on pretrained transformers, SimpleCIL of Zhou et al.,
    Revisiting Class-Incremental Learning with Pre-Trained Models, IJCV 2025.

    Departures: features are scaled to length 1 before they are averaged, as well as after.
    """

    name = "ncm"

    def make_classifier(self, width: int) -> ClassMeans:
        return ClassMeans(width)
