from functools import partial

import pytest

from tests.support import begun, changed, small_cnn, snapshot, tiny, trained

OFF = {"leak": False, "stale_forward": False, "side_statistics": False, "semantic_batch": 64}
learn = partial(trained, bench=tiny(), backbone=small_cnn)


def test_with_every_switch_off_it_is_ctn():
    assert not changed(snapshot(learn("ctn")), learn("ctn_authors", **OFF))


def test_the_leak_puts_semantic_samples_in_the_episodic_memory():
    def shared(**switches):
        memories = learn("ctn_authors", **OFF | switches).memories
        episodic, semantic = (
            m.read().raw.flatten(1) for m in (memories.episodic, memories.semantic)
        )
        return int((episodic[:, None] == semantic).all(2).sum())

    assert (shared(), shared(leak=True)) == (0, 3)  # all but each task's last


def test_side_passes_move_only_the_running_statistics():
    moved = changed(snapshot(learn("ctn")), learn("ctn_authors", **OFF | {"side_statistics": True}))
    assert {name.rpartition(".")[2] for name in moved} == {
        "running_mean",
        "running_var",
        "num_batches_tracked",
    }


@pytest.mark.parametrize(("stale", "passes"), [(True, 2), (False, 4)])
def test_a_stale_pass_serves_two_inner_steps(stale, passes):
    learner, batches = begun("ctn_authors", tiny(), 0, backbone=small_cnn, stale_forward=stale)
    sizes = []
    learner.net.heads.register_forward_hook(lambda _, given, logits: sizes.append(len(logits)))
    learner.observe(batches[0])
    assert sizes.count(9) == passes


@pytest.mark.parametrize(("current", "tasks"), [(False, {0}), (True, {0, 1})])
def test_replay_draws_on_the_current_task_only_when_asked(current, tasks):
    learner, batches = begun("ctn_authors", tiny(), replay_current=current)
    learner.observe(batches[0])
    assert set(learner.replayed().tasks.tolist()) == tasks
