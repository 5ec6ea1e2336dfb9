"""Tables of stored runs that differ in a few settings."""

from clnb.book.variants import variants


def test_a_variant_with_no_record_says_so_with_a_command_that_any_shell_takes():
    grid = variants("Rates", "split_digits", [("ccll", {"milestones": [0.6, 0.85]})], [], epochs=2)
    assert grid.rows[0][1] == "not run"
    assert grid.commands == [
        "clnb run ccll split_digits --set epochs=2 --set 'milestones=[0.6,0.85]'"
    ]
