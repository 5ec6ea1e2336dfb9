import os
import stat

import pytest

from clnb.files import atomic

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs file modes")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o444, 0o664])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, permissions):
    (file := tmp_path / "file").write_text("old")
    file.chmod(permissions)
    for target, like in ((file, None), (tmp_path / "copy", file)):
        with atomic(target, like) as scratch:
            scratch.write_text("new")
            assert mode(scratch) == 0o600
        assert (target.read_text(), mode(target)) == ("new", permissions)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "plain").touch()
    with atomic(tmp_path / "new") as scratch:
        scratch.touch()
    assert mode(tmp_path / "new") == mode(tmp_path / "plain")
