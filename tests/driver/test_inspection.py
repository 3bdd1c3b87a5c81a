"""--dump, --summary and --report."""

import html
import itertools
import re
import shutil
from html.parser import HTMLParser

import pytest
from helpers import ROOT, run
from small_model import MODEL, WEIGHTS, assert_predicts

GPU_STAGES = {"placement", "cuda", "ptx", "registers"}
SIGNS = {
    "syntax": "hidden",
    "graph": r"hidden.*\[batch, 20\]",
    "dot": "digraph",
    "gradient": r"first\.weight",
    "kernels": r"model\.dl:7",
    "schedule": r"model\.dl:7",
    "memory": "hidden",
    "llvm": r"<\d+ x float>",
    "asm": r"(mul|madd\d+)ps",
    "cuda": "__global__",
    "ptx": r"\.entry",
}


def stages(dlc):
    return dlc("--help").stdout.split("Stages:")[1].split("\n\n")[0].split()


@pytest.mark.unsanitized
def test_every_stage_is_dumped_the_same_way_twice(dlc):
    has_cuda = "CUDA: yes" in dlc("--version").stdout
    assert set(SIGNS) <= set(stages(dlc))
    for stage in stages(dlc):
        if stage in GPU_STAGES and not has_cuda:
            assert "cannot generate GPU code" in dlc(dlc.source(MODEL), "--dump", stage, status=1).stderr
            continue
        flags = ["--gpu-arch", "sm_80"] if stage == "registers" else []
        first, second = (dlc.dump(MODEL, stage, *flags, cuda=True) for _ in range(2))
        assert re.search(SIGNS.get(stage, r"\w"), first), stage
        assert first == second, stage


def test_the_manual_names_every_stage(dlc):
    pages = "".join((ROOT / "docs/contributing" / name).read_text() for name in ("inspect.md", "architecture.md"))
    assert [stage for stage in stages(dlc) if not re.search(rf"--dump {stage}\b|`{stage}`", pages)] == []


def test_a_dump_beside_an_executable(dlc, tmp_path):
    printed = dlc(dlc.source(MODEL), "--no-cuda", "--dump", "llvm", "-o", tmp_path / "exe").stdout
    assert printed == dlc.dump(MODEL, "llvm")
    assert_predicts(tmp_path, tmp_path / "exe")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_reads_the_graph(dlc):
    drawn = run("dot", "-Tsvg", input=dlc.dump(MODEL, "dot"))
    assert "hidden" in drawn.stdout
    assert drawn.stderr == ""


def test_summary(dlc):
    summary = dlc(dlc.source(MODEL), "--summary").stdout
    assert re.search(r"first.*\[batch, 20\].*160", summary)
    assert "223" in summary


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))


@pytest.fixture(scope="module")
def report(dlc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model = folder / "<img src=x> 'a'.dl"
    model.write_text(MODEL + '# </td><script>alert("&amp;")</script>')
    dlc(model, "--report", folder / "page.html")
    return (folder / "page.html").read_text()


def training_part(report):
    return report.split("<details class='phase'")[1]


def test_the_report_is_self_contained_and_keeps_text_as_text(report):
    elements = Page(report).elements
    assert not {tag for tag, _ in elements} & {"script", "img", "link", "iframe"}
    assert not any({"src", "href"} & set(attributes) for _, attributes in elements)
    assert "url(" not in report
    assert '# </td><script>alert("&amp;")</script>' in html.unescape(report)


def test_the_report_has_each_phase_once_and_counts_the_weights(report):
    assert re.findall(r"class='phase' id='(\w+)'", report) == ["train", "eval", "predict", "metrics", "init"]
    size = sum(weight.nbytes for weight in WEIGHTS.values())
    assert f"The weights take {size} B, and the optimiser's state {size} B." in report


def test_the_report_puts_each_launch_beside_a_line(report):
    part = training_part(report)
    beside = {int(row.split("<")[0] or 0): row for row in part.split("<tr><td class='number'>")[1:]}
    assert "tanh(first(x))" in beside[7]
    assert "class='forward'" in beside[7]
    assert "<details" not in beside[1]
    counts = re.findall(r"<summary><i>\d+</i> [^<&]*(?:&times;(\d+) )?<small>", part)
    assert f"</h2> {sum(int(count or 1) for count in counts)} launches" in part


def test_the_blocks_of_the_memory_picture_do_not_overlap(report):
    blocks = [
        [float(attributes[key]) for key in ("x", "y", "width", "height")]
        for tag, attributes in Page(training_part(report)).elements
        if tag == "rect"
    ]
    assert "hidden: f32[batch, 20]" in report
    assert len(blocks) > 2
    for a, b in itertools.combinations(blocks, 2):
        common = [min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) for i in (0, 1)]
        assert min(common) < 0.03  # coordinates have two decimals
