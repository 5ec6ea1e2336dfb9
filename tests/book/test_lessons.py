import matplotlib.pyplot as plt
import pytest
import torch

import clnb
from clnb.book import diagrams, lessons
from clnb.book.toys import styled_digits


@lessons.exercise
def check_double(answer):
    assert answer(2) == 4, "Twice two."


def test_an_exercise_tells_unsolved_from_right_and_wrong(capsys):
    def unsolved(x):
        raise NotImplementedError

    check_double(unsolved)
    assert capsys.readouterr().out.startswith("Not solved yet")
    check_double(lambda x: 2 * x)
    assert capsys.readouterr().out == "Correct.\n"
    with pytest.raises(AssertionError, match="Twice two"):
        check_double(lambda x: x)


def test_a_result_that_belies_the_text_is_named_on_standard_error(capsys):
    lessons.expect(torch.tensor(True), "replay helps")
    assert capsys.readouterr().err == ""
    lessons.expect(torch.tensor(False), "replay helps")
    assert "does not show that replay helps" in capsys.readouterr().err


def test_a_verdict_calls_only_what_the_seeds_support():
    record = clnb.run("finetune", "permuted_digits", tasks=1, fraction=0.02, progress=False).record

    def runs(*scores):
        return [
            record | {"seed": seed, "acc": acc, "matrix": [[acc]]}
            for seed, acc in enumerate(scores)
        ]

    base = runs(50, 50, 50)
    assert lessons.verdict(runs(55, 56, 55), base).endswith("a clear rise")
    assert lessons.verdict(base, runs(55, 56, 55)).endswith("a clear fall")
    assert lessons.verdict(runs(60, 45, 55), base).endswith("too close to call")
    assert lessons.verdict(runs(99), base).endswith("too close to call")


def test_styled_digits_restyle_the_first_two_tasks():
    stream = styled_digits(seed=3, fraction=0.1)
    low, high, turned, negative = (stream.test(task).images for task in range(4))
    assert torch.equal(turned.rot90(-1, (2, 3)), low)
    assert torch.equal(255 - negative, high)
    assert [task.labels[0] for task in stream] == [0, 5, 0, 5]
    assert (stream.seed, stream[0].size) == (3, 150)


def test_a_diagram_has_an_arrow_for_each_step_and_a_key_for_each_kind():
    boxes = {"a": (0, 0, "A", "step"), "b": (1, 0, "B", "frozen"), "c": (2, 0, "C", "task")}
    figure = diagrams.flow(boxes, "a>b>c", bent="a>c")
    plt.close(figure)
    arrows = [(text.xyann[0], text.xy[0]) for text in figure.axes[0].texts[len(boxes) :]]
    assert arrows == [(0, 1), (1, 2), (0, 2)]
    keys = [text.get_text() for text in figure.axes[0].get_legend().texts]
    assert keys == ["depends on the task", "frozen"]
