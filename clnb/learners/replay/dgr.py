"""Deep generative replay (Shin, Lee, Kim and Kim, NeurIPS 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.errors import InputError
from clnb.learners.base import Learner
from clnb.learners.parts.optimisers import adam
from clnb.learners.parts.ranges import Around
from clnb.models import Frozen
from clnb.models.autoencoder import Autoencoder
from clnb.settings import Count, Rate


class DGR(Learner):
    """Replay images that a generator dreams up, so that none is stored.

    A generator learns the images beside the classifier. During a later task, copies of both from
    before it draw images and label them. Both train on the new batch with weight 1/t, and on the
    drawn one with the rest. It needs many steps to draw well, and suits digits better than photos.

    Citation: Shin et al., Continual Learning with Deep Generative Replay, NeurIPS 2017, in the
    form of van de Ven, Tuytelaars and Tolias, Nature Machine Intelligence 2022.

    Departures: as in that form, the generator is a variational autoencoder and not a GAN. With a
    head a task, each drawn image is labelled by one earlier head, where that form asks them all.

    Defaults: that form's generator and its rate. The classifier's are the benchmark's, untuned.
    On your own data the generator may get few steps, and hard labels on its poor images would ruin
    the old heads. So the labels are soft there, which was chosen on held-out digits.
    """

    name = "dgr"
    needs_boundaries = True
    defaults = {"own": {"soft_labels": True}, "own mlp": {"lr": 0.1}}
    search_space = {"generator_lr": Around(3)}

    latents: Count = 100
    """The length of the generator's code."""
    generator_lr: Rate = 0.001
    """The rate of the generator's own Adam."""
    soft_labels: bool = False
    """Whether a drawn image gets the old classifier's probabilities, and not only its answer."""

    def build(self) -> None:
        super().build()
        if self.protocol.form and not self.protocol.form.unit:
            raise InputError(f"DGR draws values from 0 to 1, and these are {self.protocol.form}.")
        self.generator = Autoencoder(self.protocol.shape, self.latents)

    def grow(self, spec: TaskSpec) -> None:
        if spec.index:
            self.old_net, self.old_generator = Frozen(self.net), Frozen(self.generator)
        super().grow(spec)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self.optimizer = self.make_optimizer(self.net.parameters())
        groups = [{"params": list(self.generator.parameters())}]
        self.generator_optimizer = adam(groups, self.generator_lr, 0.9)

    def dream(self, count: int) -> Batch:
        """Images from the last generator, with the labels that the last classifier gives them."""
        x = self.old_generator(count)
        tasks = torch.randint(len(self.specs) - 1, (count,), device=x.device)
        logits = self.old_net(x, tasks)
        if not self.soft_labels:
            return Batch(x, logits.argmax(1), tasks)
        unmet = self.net.heads.weight.shape[1] - logits.shape[1]
        return Batch(x, F.pad(logits.softmax(1), (0, unmet)), tasks)

    def observe(self, batch: Batch) -> Tensor:
        tasks = len(self.specs)
        batches = [batch, self.dream(len(batch))] if tasks > 1 else [batch]
        shares = [1 / tasks, 1 - 1 / tasks]
        errors = self.generator.losses(torch.cat([b.x for b in batches])).split(len(batch))
        self.generator_optimizer.zero_grad()
        torch.stack([s * e.mean() for s, e in zip(shares, errors, strict=False)]).sum().backward()
        self.generator_optimizer.step()
        terms = zip(shares, self.together(*batches), batches, strict=False)
        return self.step(torch.stack([s * F.cross_entropy(z, b.y) for s, z, b in terms]).sum())
