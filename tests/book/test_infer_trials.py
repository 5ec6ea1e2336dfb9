"""The chapter's trial of `ccll_infer` changes its training, and keeps its promise."""

import torch

import clnb
from tests.pretend_card import pretend_card
from tests.support import scores, small_cnn, tiny, trained

BENCH = tiny(epochs=2, batch_size=8).configure(scenario="class")


def test_the_contrastive_trial_differs_from_the_method_and_forgets_nothing():
    path, settings = (
        "clnb.book.infer_trials:Contrastive",
        {"backbone": small_cnn, "rotations": True},
    )
    early, late = (trained(path, BENCH, tasks, **settings) for tasks in (2, 3))
    plain = trained("ccll_infer", BENCH, 2, **settings)
    assert torch.equal(scores(early, BENCH, 1), scores(late, BENCH, 1))
    assert not torch.equal(scores(early, BENCH, 1), scores(plain, BENCH, 1))
    with pretend_card() as card:
        clnb.run(path, BENCH, device="cuda", capture=True, distortion=0.5, **settings)
        assert card.captures
