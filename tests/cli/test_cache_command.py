import torch

from clnb.cli import main
from clnb.data.row_store import CachedRows
from clnb.files import cache_folder


def test_the_cache_is_shown_and_only_what_can_be_computed_again_is_cleared(capsys):
    store = CachedRows("features", "test", [500_000], torch.float32)
    store.write([1], torch.ones(1, 500_000))
    theirs = [cache_folder() / name for name in ("mnist/train.parquet", "features/notes.txt")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("kept")
    assert main(["cache"]) == 0 and store.path.exists()
    assert "2.0 MB of at most 10,000 MB" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0 and not store.path.exists()
    assert "Removed 2.0 MB" in capsys.readouterr().out and all(p.exists() for p in theirs)
