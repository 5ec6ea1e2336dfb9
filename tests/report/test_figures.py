import base64
import io
import re

import ipywidgets
import matplotlib.pyplot as plt
import pytest
from PIL import Image

import clnb
from clnb import report
from clnb.book import pages
from clnb.book.pages import benchmark_page
from clnb.report import drawing, widgets
from tests.report.support import among_all, record

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    found = []
    for module in (drawing, pages):
        monkeypatch.setattr(module, "display", lambda thing, raw=False: found.append(thing))
    with plt.rc_context():
        yield found
    plt.close("all")


def lines(ax):
    """The points of each line that has markers."""
    drawn = [line for line in ax.lines if line.get_marker() != "None" and len(line.get_xdata())]
    return [line.get_xydata().tolist() for line in drawn]


def test_show_gives_an_opaque_image_with_alt_text_and_closes_the_figure(shown):
    figure = plt.figure(facecolor="none")
    figure.text(0.5, 0.5, "x")
    report.show(figure, alt='A "small" <x>')
    html = shown[0]["text/html"]
    assert 'alt="A &quot;small&quot; &lt;x&gt;"' in html
    image = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*)"', html)[1])))
    assert image.convert("RGBA").getpixel((0, 0)) == (255, 255, 255, 255)
    assert not plt.get_fignums()
    with pytest.raises(clnb.InputError, match="alt text"):
        report.show(plt.figure(), alt=" ")


def test_the_matrix_is_the_mean_over_seeds():
    figure = report.plot_matrix([record(acc=60.0), record(seed=1, acc=80.0)])
    assert [text.get_text() for text in figure.axes[0].texts] == ["75", "70", "70"]


def test_each_benchmark_has_its_own_panel():
    figure = report.plot_over_tasks([record(), record(acc=50.0, benchmark="split_digits")])
    assert [lines(ax) for ax in figure.axes] == [[[[1, 85], [2, 80]]], [[[1, 55], [2, 50]]]]


def test_accuracy_against_stored_bytes_takes_any_name():
    figure = report.plot_cost([record(r"$\oops$", fields={"stored_bytes": 9}), record(acc=70.0)])
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[9, 80], [4000, 70]]
    drawing.png(figure)


@pytest.mark.parametrize("setting", ["memory", "fraction"])
def test_a_setting_makes_one_line_for_each_method(setting):
    records = [record(acc=60.0 + n, replay_batch=n, **{setting: n / 4}) for n in (1, 2)]
    (ax,) = report.plot_setting(records, setting, along=["replay_batch"]).axes
    assert lines(ax) == [[[0.25, 61], [0.5, 62]]]
    with pytest.raises(clnb.InputError, match="'memory'"):
        report.plot_setting(records, "memry")


@pytest.mark.parametrize("has_stack", [True, False], ids=["ipywidgets 8", "ipywidgets 7"])
def test_choose_links_its_control_in_the_browser(has_stack, monkeypatch):
    links = []
    monkeypatch.setattr(ipywidgets, "jslink", lambda *ends: links.append(ends))
    if not has_stack:
        monkeypatch.delattr(ipywidgets, "Stack", raising=False)
    views = {"a": plt.figure(figsize=(1, 1)), "b": report.table(record())}
    control, stack = report.choose(views, "Nothing.").children
    assert links == [((control, "index"), (stack, "selected_index"))]
    assert 'alt="Nothing. Show: a."' in stack.children[0].value
    assert "80.00" in stack.children[1].value
    assert has_stack or stack.get_title(1) == "b"


def test_each_widget_has_a_view_for_each_choice():
    sized = [record(), record("ctn"), record(memory=10)]
    for widget, options in [
        (report.matrix_stepper(record()), ("1", "2")),
        (report.compare_methods(sized[:2]), ("er", "ctn")),
        (report.memory_slider(sized), ("10", "50")),
    ]:
        control, stack = widget.children
        assert control.options == options
        assert len({page.value.partition("base64")[2] for page in stack.children}) == 2
    with pytest.raises(clnb.InputError, match="one benchmark"):
        report.compare_methods([record(), record(scenario="class")])


def test_a_run_that_was_scored_only_at_the_ends_shows_each_tasks_loss(monkeypatch):
    monkeypatch.setattr(widgets, "choose", lambda views, *_, **__: dict(views))
    ax = report.compare_methods([record(scoring="ends")])["er scoring=ends"].axes[1]
    assert [bar.get_height() for bar in ax.patches] == [80, 80]
    assert lines(ax) == [[[1, 85], [2, 80]]]


def test_a_page_with_no_records_says_not_run_beside_the_papers_figures(shown):
    benchmark_page("permuted_mnist", [record()])
    assert "clnb run ctn permuted_mnist" in shown[0].data
    for part in ("Paper's ACC", "79.01 ± 0.65", "not run", "clnb reproduce ctn_table7"):
        assert part in str(shown[1])


def test_a_page_puts_the_best_method_first(shown):
    benchmark_page("permuted_digits", [record(), record("ctn", acc=90.0)])
    assert shown[0].data.startswith("**CTN comes first with 90.0%**")
    assert "ranked on seed 0: CTN 90.0, ER" in shown[1]["text/plain"]
    assert [row[0] for row in shown[2].rows] == ["CTN", "ER"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", [report.plot_cost, report.plot_over_tasks, report.plot_matrix])
def test_many_changed_settings_leave_room_for_the_axes(plot):
    changed = {f"setting_number_{n}": 0.0005 for n in range(7)}
    assert drawing.png(plot([record("er", **changed), record("ctn", **changed)]))


def test_a_memory_sweep_draws_the_scenarios_score(monkeypatch):
    records = [among_all(20.0 + n, memory=n, fixed_memory=True) for n in (10, 20)]
    (ax,) = report.plot_setting(records, "memory").axes
    assert lines(ax) == [[[10, 30], [20, 40]]] and "among all classes" in ax.get_ylabel()
    (ax,) = report.plot_setting(records, "memory", "acc").axes
    assert lines(ax) == [[[10, 80], [20, 80]]] and "task known" in ax.get_ylabel()

    monkeypatch.setattr(widgets, "choose", lambda views, *_, **__: dict(views))
    (ax,) = report.memory_slider(records)[20].axes
    assert ax.patches[0].get_width() == 40 and "among all classes" in ax.get_xlabel()
    assert ax.get_title().startswith("20 slots in all")


def test_the_frontier_joins_what_nothing_beats_and_times_one_machine():
    def costing(method, acc, flops, processor="fast"):
        costs = {"train_flops": flops, "train_seconds": flops / 10, "cpu_seconds": 2.0}
        return record(method, acc=acc, fields=costs | {"hardware": {"processor": processor}})

    records = [costing("er", 60.0, 10), costing("gem", 55.0, 20), costing("ctn", 70.0, 40, "slow")]
    flops, seconds = report.plot_frontier(records, {"Theirs": (900, 75.0)}).axes
    assert flops.lines[0].get_xydata().tolist() == [[10, 60], [40, 70]]
    assert [line.get_label() for line in seconds.lines[1:]] == ["er", "gem"]
    assert flops.lines[-1].get_label() == "published, not our run"


@pytest.mark.parametrize(("threads", "panels"), [(1, 2), (2, 1)])
def test_the_frontier_takes_one_threads_share_of_a_busy_machine(threads, panels):
    costs = {"train_flops": 10, "seconds": 100.0, "train_seconds": 80.0, "cpu_seconds": 25.0}
    axes = report.plot_frontier(
        [record("er", fields=costs | {"runtime": {"threads": threads}})]
    ).axes
    assert [ax.lines[1].get_xdata()[0] for ax in axes] == [10, 20][:panels]
