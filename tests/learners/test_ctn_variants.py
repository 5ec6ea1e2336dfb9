"""CTN with EWC and with GEM."""

import torch

from clnb.learners.ctn import ctn_gem
from clnb.learners.parts.penalty import trainable
from clnb.learners.parts.projection import stepped
from tests.support import begun, changed, snapshot, tiny, trained


def test_ctn_ewc_is_ctn_without_cloning_plus_a_penalty_on_the_base():
    plain = trained("ctn", tiny(), 2, strength=0).net
    assert not changed(snapshot(plain), trained("ctn_ewc", tiny(), 2, strength=0).net)
    penalty, held = (
        trained("ctn_ewc", tiny(), 1).penalty,
        trained("ctn_ewc", tiny(), 2, strength=1e4),
    )
    assert penalty(trainable(held.net)) < penalty(trainable(plain)) / 2


def test_no_inner_step_of_ctn_gem_opposes_an_earlier_task():
    learner, batches = begun("ctn_gem", tiny(), 2, margin=0, ridge=0, replay_batch=0)
    new = batches[0]
    gradient = ctn_gem.flat_gradient(learner, learner.loss(new, None))
    earlier = ctn_gem.memory_gradients(learner, ctn_gem.earlier_tasks(learner.memories.episodic))
    learner.constraints = rows = torch.cat([earlier, earlier[:1] - gradient])
    assert len(earlier) == 2 and (rows @ gradient).min() < -0.1
    start, controller = (
        torch.nn.utils.parameters_to_vector(stepped(learner)),
        snapshot(learner.controller),
    )
    learner.inner_step(new, None)
    descent = (start - torch.nn.utils.parameters_to_vector(stepped(learner))) / learner.lr
    assert descent.any() and (rows @ descent).min() > -1e-3
    assert not changed(controller, learner.controller)
