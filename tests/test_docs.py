"""What the docs quote or list is what the compiler prints."""

import re

import pytest

from support.command import ROOT, pipecc

PAGES = sorted((ROOT / "docs").glob("*.md"))
EXAMPLES = [
    pytest.param(model, flags, lines, id=f"{page.stem}-{model}")
    for page in PAGES
    for model, flags, lines in re.findall(
        r"```console\n\$ pipecc models/(\S+) -o stages (.*)\n([^`]*)```", page.read_text()
    )
]


def test_every_reported_failure_has_an_example():
    assert sum(example.id.startswith("migrating") for example in EXAMPLES) == 5


@pytest.mark.parametrize("model, flags, lines", EXAMPLES)
def test_quoted_lines(model, flags, lines, tmp_path):
    printed = " ".join(pipecc(ROOT / "models" / model, "-o", tmp_path, *flags.split()).split())
    for line in lines.splitlines():
        _, found, printed = printed.partition(" ".join(line.split()))
        assert found, line


def table_rows(page, heading):
    table = (ROOT / "docs" / page).read_text().split(f"| {heading} |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_operators_are_described_as_the_compiler_describes_them():
    remarks = {
        line.split()[0]: line.partition("\t")[2] for line in pipecc("operators").splitlines()
    }
    for _, names in table_rows("operators.md", "Kind"):
        assert set(names.split(", ")) <= set(remarks)
    departures = {name: text for name, text in remarks.items() if text and "Only in" not in text}
    assert dict(table_rows("operators.md", "Operator")) == departures


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    folders = "bench|cmake|codegen|frontend|ir|models|passes|rtlib|scripts|tests|tools"
    for path in re.findall(rf"`((?:{folders})/[\w./*-]+)`", text):
        assert list(ROOT.glob(path)), path


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / path for path in listed) == PAGES
