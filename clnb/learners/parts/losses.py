"""Loss terms that several methods share."""

import torch
from torch import Tensor


def cloning(logits: Tensor, soft_labels: Tensor, temperature: float) -> Tensor:
    """Behavioural cloning as CTN's code has it: KL(stored ‖ current), a mean over the classes too.

    `soft_labels` are the stored probabilities at `temperature`. Classes that they lack count as 0.
    """
    log_current = (logits / temperature).log_softmax(1)[:, : soft_labels.shape[1]]
    return (torch.xlogy(soft_labels, soft_labels) - soft_labels * log_current).mean()


def divergence(teacher: Tensor, student: Tensor, temperature: float = 1.0) -> Tensor:
    """KL(softmax(teacher/τ) ‖ softmax(student/τ)): a sum over classes, a mean over samples."""
    log_teacher, log_student = ((z / temperature).log_softmax(1) for z in (teacher, student))
    return (log_teacher.exp() * (log_teacher - log_student)).sum(1).mean()
