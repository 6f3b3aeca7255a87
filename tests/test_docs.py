import re
from pathlib import Path

from loopwarden.site.file import read_site

ROOT = Path(__file__).parents[1]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_coverage_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("docs/coverage.md", "python"), {})
    assert "AIT101 replay" in capsys.readouterr().out


def test_the_site_file_example(tmp_path):
    (tmp_path / "site.toml").write_text(example("docs/site-file.md", "toml"))
    assert len(read_site(tmp_path / "site.toml").device[0].tag) == 4


def test_the_ethernet_ip_example(tmp_path):
    (tmp_path / "site.toml").write_text(example("docs/ethernet-ip.md", "toml"))
    rack, controller = read_site(tmp_path / "site.toml").device
    assert [tag.table for tag in (*rack.tag, *controller.tag)] == ["io", "io", "tag"]


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
