"""Copy the repository's address from `_config.yml` into every command that installs clnb.

`python book/address.py URL BRANCH` first puts that address, and Colab's branch, in `_config.yml`.
"""

import re
import sys
from pathlib import Path

import yaml

from clnb.files import atomic

ADDRESS = re.compile(r"""(clnb(?:\[[\w,]+\])? @ git\+|git clone )(https://[^\s"'`\\]+)""")


def stamp(root: Path) -> list[Path]:
    """Rewrite the notebooks and pages that name another address, and return them."""
    url = yaml.safe_load((root / "_config.yml").read_text("utf-8"))["repository"]["url"]
    stale = []
    for pattern in ("README.md", "book/**/*.md", "notebooks/*.ipynb"):
        for path in sorted(root.glob(pattern)):
            before = path.read_text("utf-8")
            if (after := ADDRESS.sub(lambda found: found[1] + url, before)) != before:
                with atomic(path) as scratch:
                    scratch.write_text(after, "utf-8")
                stale.append(path)
    return stale


def set_repository(root: Path, url: str, branch: str) -> None:
    """Point the book's buttons at a branch of a repository."""
    config, line = root / "_config.yml", f'repository: {{url: "{url}", branch: {branch}}}'
    after = re.sub("^repository: .*", lambda _: line, config.read_text("utf-8"), flags=re.MULTILINE)
    with atomic(config) as scratch:
        scratch.write_text(after, "utf-8")


if __name__ == "__main__":
    if sys.argv[1:]:
        set_repository(Path(), *sys.argv[1:])
    for changed in stamp(Path()):
        print(changed)
