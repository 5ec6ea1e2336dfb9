"""What the teaching chapters share: prose with computed numbers, and exercises that check."""

import sys
from collections.abc import Callable
from functools import wraps
from html import escape
from typing import Any

from IPython.display import Markdown, display

from clnb.report.runs import Records
from clnb.report.scores import paired

Check = Callable[[Any], None]


def say(text: str) -> None:
    """Show a paragraph of Markdown, so that its numbers can come from the code."""
    display(Markdown(" ".join(text.split())))


def expect(holds: object, claim: str) -> None:
    """Check a result that the text states in words.

    Another seed may come out otherwise, so the reader is told and the chapter goes on. The book's
    tests refuse a stored page that says so.
    """
    if not holds:
        print(f"Unlike the text, this run does not show that {claim}.", file=sys.stderr)


def verdict(first: Records, second: Records, name: str = "score") -> str:
    """The paired difference `first` minus `second`, and whether its seeds are enough to call it."""
    difference = paired(first, second, name)
    if not difference.clear:
        return f"{difference}, which is too close to call"
    return f"{difference}, a clear {'rise' if difference.mean > 0 else 'fall'}"


def exercise(check: Check) -> Check:
    """Make a test of the reader's answer: quiet until it is attempted, and raising if it is wrong.

    An answer that has not been attempted raises `NotImplementedError`.
    """

    @wraps(check)
    def attempt(answer: Any) -> None:
        try:
            check(answer)
        except NotImplementedError:
            print("Not solved yet: write your answer in place of the `raise`.")
        except AssertionError as error:
            raise AssertionError(str(error) or "Not yet: that gives another value.") from None
        else:
            print("Correct.")

    return attempt


def fold(title: str, *tables: Any) -> None:
    """Show tables under a heading that the reader opens."""
    inside = "".join(table._repr_html_() for table in tables)
    html = f'<details class="clnb-fold"><summary>{escape(title)}</summary>{inside}</details>'
    if tables:
        display({"text/html": html, "text/plain": title}, raw=True)
