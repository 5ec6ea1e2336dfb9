"""Made-up records, whose right answers can be worked out by hand."""

import clnb


def record(method="er", seed=0, acc=80.0, benchmark="permuted_digits", fields=None, **changed):
    """A record of two tasks: the first is learned to `acc + 5`, and both end at `acc`."""
    matrix = [[acc + 5, None], [acc, acc]]
    return {
        "format": 1,
        "method": method,
        "benchmark": benchmark,
        "seed": seed,
        "settings": {"scenario": "task", "tasks": 2, "fraction": 1.0, "memory": 50} | changed,
        "changed": changed,
        "scale": "reduced",
        "revisits": False,
        "matrix": matrix,
        "also": {},
        "acc": acc,
        "fm": clnb.metrics.fm(matrix),
        "la": clnb.metrics.la(matrix),
        "seconds": 2.0,
        "train_seconds": 1.0,
        "train_flops": 10**9,
        "parameters": 1000,
        "stored_bytes": 4000,
        "fingerprint": "abc",
        "hardware": {"processor": "Some CPU", "gpu": None},
    } | (fields or {})


def among_all(score, **others):
    """A record under `scenario=class` that ends at `score`, and at 80 with the task known."""
    also = {"task_unknown": [[85.0, None], [score, score]]}
    return record(fields={"also": also}, scenario="class", **others)
