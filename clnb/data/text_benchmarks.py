"""Benchmarks of texts, which a frozen encoder has turned into vectors."""

from dataclasses import replace
from functools import partial

from clnb.data.epoch_benchmarks import shuffled, tasks_shuffled
from clnb.data.intents import BANKING77, CLINC150, WIDTH
from clnb.data.protocol import Form, Protocol
from clnb.data.recipe import Recipe

_CLINC150 = Protocol(
    "clinc150",
    (WIDTH,),
    defaults={"tasks": 10, "backbone": "mlp", "scenario": "class", "batch_size": 32},
    like="permuted_mnist",
    form=Form("floats", -(WIDTH**0.5), WIDTH**0.5),
    budget=750,
)
_BANKING77 = replace(
    _CLINC150, name="banking77", defaults=_CLINC150.defaults | {"tasks": 7}, budget=385
)

RECIPES = [
    Recipe(_CLINC150, [CLINC150.load], partial(tasks_shuffled, per_task=15)),
    Recipe(_BANKING77, [BANKING77.load], partial(shuffled, per_task=11)),
]
