"""Reinforced Continual Learning (Xu and Zhu, NeurIPS 2018)."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from clnb.data import Task
from clnb.learners.parts.growing import Growing
from clnb.learners.parts.validation import accuracy, divide
from clnb.models.policy import Policy
from clnb.settings import Count, Rate, Repeats, Share, Strength


class RCL(Growing):
    """Let a controller learn by trial how many units to add for each task.

    An LSTM proposes a number of new units for each layer. The network is widened so, its new
    weights are trained, and the controller is rewarded with the validation accuracy less a price
    for each unit. The best proposal is kept. Earlier weights never move and a task runs on the
    units that existed when it ended, so nothing is forgotten.

    Citation: Xu and Zhu, Reinforced Continual Learning, NeurIPS 2018.

    Departures: the best proposal is trained again, on all of the task's data and for all its
    epochs, so that trials may be short. The critic is one number, which starts at the first
    reward.

    Defaults: the CIFAR settings are untuned. They are the authors' for MNIST, except for
    `new_filters`, which is ours.
    """

    name = "rcl"
    defaults = {"cifar100_10": {"trials": 50, "trial_epochs": 15}}

    new_filters = 4
    new_units = 29
    trials: Repeats = 6
    """The proposals tried for each task."""
    trial_epochs: Count = 1
    """The epochs of a trial, up to the task's own."""
    validation: Share = 0.1
    """The share of the training data that scores the trials."""
    unit_price: Strength = 1e-4
    """α, what a new unit takes off the reward, in which accuracy runs from 0 to 1."""
    controller_lr: Rate = 0.001
    """The rate of the policy that proposes how much to grow."""

    def train_on(self, task: Task) -> None:
        self.grow(task.spec)
        if task.index:
            self.train_widened(task, self.search(task))
        else:
            self.train_only(self.everything())
            self.fit(task)

    def search(self, task: Task) -> list[int]:
        """Algorithm 2: the proposal with the best reward. The network is left as it was."""
        train, held = divide(task, self.validation)
        start, policy = self.net, Policy(self.limits(), self.controller_lr)
        tried = []
        for trial in range(self.trials):
            self.reseed("trial", task.index, trial)  # training leaves each trial the same stream
            counts, log_probability = policy.sample()
            self.net = deepcopy(start)
            self.train_widened(replace(train, epochs=min(self.trial_epochs, task.epochs)), counts)
            reward = accuracy(self, held) - self.unit_price * sum(counts)
            policy.reinforce(log_probability, reward)
            tried.append((reward, counts))
        self.net = start
        return max(tried)[1]

    def train_widened(self, task: Task, counts: Sequence[int]) -> None:
        """Add `counts` units to the layers, and train only the weights that this adds."""
        self.reseed("widen", task.index)
        self.net.widen(counts)
        self.train_only(self.net.outside(self.net.widths[-2]))
        self.fit(task)
