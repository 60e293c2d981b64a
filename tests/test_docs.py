"""The code in the manual and in examples/ runs."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page):
    names = {}
    exec("\n".join(BLOCK.findall(page.read_text("utf-8"))), names)
    assert "js" in names


def test_quickstart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(f"{ROOT}/examples/quickstart.py")
    assert "edf=3.465" in capsys.readouterr().out
    assert (tmp_path / "galapagos.png").read_bytes().startswith(b"\x89PNG")


def test_galapagos_analysis(capsys):
    runpy.run_path(f"{ROOT}/examples/galapagos.py")
    assert re.search(r"natural spline +5 +-157.48 +324.96", capsys.readouterr().out)


def test_species_area_comparison(capsys):
    runpy.run_path(f"{ROOT}/examples/species_area.py")
    rows = [re.split(" {2,}", row) for row in capsys.readouterr().out.splitlines()[1:8]]
    assert {row[0]: round(float(row[3]), 2) for row in rows} == {
        "NB-2": 273.99,
        "lognormal": 274.33,
        "NB-1": 277.89,
        "square root": 286.09,
        "normal, log area": 335.15,
        "normal, area": 349.17,
        "Poisson": 800.03,
    }


def test_threshold_analysis(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = runpy.run_path(f"{ROOT}/examples/threshold.py")
    x, y, m = names["islands"]["logarea"], names["islands"]["Species"], names["m"]
    lines = [np.polyfit(np.maximum(x, knot), y, 1, full=True) for knot in np.linspace(-3, 6, 901)]
    assert 0 <= min(line[1][0] for line in lines) / m.rss - 1 < 1e-5
    assert "95% profile limits" in capsys.readouterr().out
    assert (tmp_path / "threshold.png").read_bytes().startswith(b"\x89PNG")
