"""The page, in Chromium."""

import numpy as np
import polars as pl
import pytest
from browsers import CHROMIUM, QUIET
from playwright.sync_api import expect, sync_playwright

import nearkin

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium"),
    pytest.mark.xdist_group("page"),
]
HOSTILE = "<img src=x onerror=document.title='run'>"
expect.set_options(timeout=60_000)  # the first answer may wait for the compiler


@pytest.fixture(scope="module", params=["price", "verdict"])
def served(request, serving, tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("page") / "flats.nearkin"
    area, town = random.integers(30, 120, 300), random.integers(2, size=300)
    price = 3 * area + 100 * town + random.integers(20, size=300)
    target = price if request.param == "price" else np.where(price > 280, "dear", f"cheap {HOSTILE}")
    model = nearkin.fit({"area": area, HOSTILE: np.array([HOSTILE, "Oslo"])[town], request.param: target})
    model.save(path)
    with serving(path, **({"NEARKIN_TOKEN": "0123456789abcdef"} if request.param == "price" else {})) as link:
        yield link, model


@pytest.fixture(params=[1280, 360])
def page(request, served):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page, faults = browser.new_page(viewport={"width": request.param, "height": 800}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: served[0].split("/")[2] in asked.url or faults.append(asked.url))
        page.goto(served[0])
        expect(page.locator("#neighbours tbody tr")).to_have_count(4)
        yield page
        assert not faults


def test_a_colleague_can_use_it_by_keyboard(page, served, tmp_path):
    model = served[1]
    for key in "Tab", "1", "1", "0", "Tab", "End":
        page.keyboard.press(key)
    prediction = model.predict({"area": 110, HOSTILE: "Oslo"})["prediction"].item()
    expect(page.locator("#headline")).to_contain_text(f"about {prediction:.4g}" if model.target == "price" else "dear")
    expect(page.locator("#sureness")).to_contain_text("9 times in 10" if model.target == "price" else "chance")
    assert page.locator("#plot circle").count() > 290
    assert HOSTILE in page.locator("#neighbours").inner_text()
    assert (page.locator("img").count(), page.title()) == (0, f"Predict {model.target}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_label("area", exact=True).fill("roomy")
    expect(page.locator("#warning")).to_contain_text("'area': 'roomy' is not a number")
    expect(page.locator("#neighbours")).to_be_hidden()
    page.get_by_label("area", exact=True).fill("9000")
    expect(page.locator("#warning")).to_contain_text("area is unlike anything")

    (new := pl.DataFrame({"area": [40, 100], HOSTILE: ["Oslo"] * 2})).write_csv(tmp_path / "new.csv")
    page.locator("#file").set_input_files(tmp_path / "new.csv")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").press("Enter")
    assert pl.read_csv(download.value.path())["prediction"].equals(model.predict(new)["prediction"])
