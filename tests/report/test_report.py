import html
import io
import json
import os
import re
import subprocess

import numpy as np
import pytest
from browsers import CHROMIUM, QUIET
from matplotlib.text import Text
from samples import HEADER, as_csv, customers, mixed, write

import nearkin
from nearkin.model.preparing import prepare
from nearkin.model.shirts import NEW_ROW, shirts_csv
from nearkin.options import Options
from nearkin.report import figures
from nearkin.report.page import render

pytestmark = pytest.mark.slow
HOSTILE = "<script>document.title='run'</script><img src=x onerror=document.title='run'>$\\frac{$"
# Loads the page in a frame of a given width, and writes down what the browser made of it.
HARNESS = """<iframe style="width:{width}px;height:900px" srcdoc="{page}" onload="
const page = this.contentDocument; page.querySelectorAll('details').forEach(part => part.open = true);
document.body.textContent = JSON.stringify({{
  title: page.title, scripts: page.scripts.length, overflow: page.documentElement.scrollWidth - {width},
  images: [...page.images].map(image => image.naturalWidth > 0), text: page.body.innerText.includes('<script>'),
  requests: this.contentWindow.performance.getEntriesByType('resource').length }})"></iframe>"""


def report(table, **options):
    return render(*prepare(table, Options(**options)))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rows = [
        [
            f"ref-{at}x",
            row[1],
            row[2].replace("Oslo", HOSTILE),
            *row[3:5],
            f"Ms Private {at}",
            f"Hidden{at % 2}",
            row[5].replace("gold", HOSTILE),
        ]
        for at, row in enumerate(customers(150))
    ]
    header = [*HEADER[:3], "<h1>$income^$", HEADER[4], "person", "secret", HOSTILE + "x" * 80]
    return report(write(tmp_path_factory.mktemp("report"), as_csv(rows, header)), ignore=["secret"], group="person")


def test_the_page_leaks_nothing_and_links_to_nothing(page):
    text = re.sub(r"data:image/png;base64,[^\"]*", "", page)
    assert not re.search(r"ref-|Private|Hidden|secret|<script|<h1>\$|://|/tmp", text)
    assert all(part in text for part in ("textbook kNN", "guessing", "differs most in", "Outliers", "150 rows"))


@pytest.mark.parametrize("target", ["ill", "patient", "salary"])
def test_no_cell_that_could_name_a_person_is_shown_unless_asked_for(target, random, monkeypatch):
    def some(pattern, kinds):
        return [pattern.format(number) for number in random.integers(kinds, size=200)]

    table = {
        "patient": some("Secret{}", 6),
        "a": some("secret{}@example.org", 5),
        "b": some("Secret{} Family", 5),
        "c": some("{} secret street", 5),
        "many": some("secret{}", 25),
        "d": random.integers(100, 999, 200) * 1_000_000 + 424_242,
        "dob": some("1961-03-1{}", 9),
        "salary": random.integers(1, 99, 200) * 1_000_000 + 424_242,
        "size": ["Secret typo", *random.normal(size=199).astype(str)],
        "Assigned To": some("Secret{}", 4),
        "e": some("@secret{}", 4),
        "colour": ["secretly", *some("shown{}", 3)[1:]],
        "ill": random.choice(["yes", "no"], 200),
    }
    drawn, save = [], figures.save
    monkeypatch.setattr(
        figures, "save", lambda figure, *rest: (save(figure, *rest), drawn.extend(figure.findobj(Text)))
    )
    text = re.sub(r"base64,[^\"]*", "", report(table, target=target)) + " ".join(map(Text.get_text, drawn))
    assert re.findall(r"(?i)secret\S*|424,?242|1961-", text) == []
    assert "shown2" in text
    assert "secret" in report(table, target=target, id=["many"])


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_a_browser_shows_hostile_text_as_text_and_fits_the_screen(page, width, tmp_path):
    path = write(tmp_path, HARNESS.format(width=width, page=html.escape(page)), "harness.html")
    flags = ["--headless", *QUIET, f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    dumped = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dumped)[1]))
    assert seen.pop("title").startswith("Predicting <script>")
    assert seen.pop("overflow") <= 0
    assert seen == {"scripts": 0, "images": [True] * 3, "text": True, "requests": 0}


def test_shirts_are_drawn_as_height_against_weight_beside_chest_against_waist(tmp_path):
    figure = nearkin.plot(nearkin.fit(write(tmp_path, shirts_csv())), NEW_ROW)
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes] == [
        ("height_cm", "weight_kg"),
        ("chest_cm", "waist_cm"),
    ]
    assert [line.get_xydata()[0].tolist() for line in figure.axes[0].lines] == [[177, 79]] * 7


@pytest.mark.parametrize("kind", ["rows", "regions", "k", "importance", "errors"])
@pytest.mark.parametrize("classes", [True, False])
def test_each_figure_is_drawn_with_the_users_text_escaped(kind, classes, random):
    table = mixed(random, 120, classes)
    table = {"<a>$x_$": table.pop("a"), **table}
    figures.save(nearkin.plot(nearkin.fit(table, metric="euclidean"), figure=kind), file := io.BytesIO(), "svg")
    assert b"<path" in file.getvalue()
    assert b"<a>" not in file.getvalue()


@pytest.mark.parametrize("column", [np.arange(60) / 3, list("pqr") * 20])
def test_one_column_is_drawn_against_the_target(column):
    figure = nearkin.plot(nearkin.fit({"x": column, "y": np.arange(60) / 7}), {"x": column[0]})
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("x", "y")


@pytest.mark.parametrize("unit", [1e300, 1e-200])
def test_the_error_against_k_is_drawn_in_any_unit(unit, random):
    x, y = random.normal(size=(2, 40))
    ours, usual = (nearkin.plot({"x": x, "y": y * size}, figure="k").axes[0].lines[0].get_ydata() for size in (unit, 1))
    assert ours / unit == pytest.approx(usual)


def test_figures_have_longitude_across_plain_ticks_and_no_flattening_stray(random):
    lat, lon = random.uniform(30, 40, 200), random.uniform(-120, -110, 200)
    table = {"latitude": lat, "longitude": lon, "price": np.append(9e9, (lat - lon)[1:] * 1e4)}
    axes = nearkin.plot(model := nearkin.fit(table, plain=True)).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("longitude", "latitude")
    axes = nearkin.plot(model, figure="errors").axes[0]
    assert axes.get_xlim()[1] < 2e6
    assert "not shown" in axes.texts[0].get_text()
    assert axes.xaxis.get_major_formatter()(1.5e6) == "1.5M"
