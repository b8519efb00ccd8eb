"""A report in a real browser."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpukm
from tests.report.browser import browser
from tests.report.pages import HOSTILE, hostile_table

pytestmark = [pytest.mark.slow, pytest.mark.browser]

_PRINTED_WIDTH = 688  # A4 within its margins, in CSS pixels
# What reaches out of its drawing, its card or the page. A table may scroll, except on paper.
_OVERFLOWING = """
[...document.querySelectorAll("body *")].filter(each => {
  const frame = each.parentElement.closest("svg, td, .card, .scrolls, body");
  if (frame.matches(".scrolls") && getComputedStyle(frame).overflowX == "auto") return false;
  if (each.matches(".picture path")) return false;  // which the picture clips
  const inner = each.getBoundingClientRect(), outer = frame.getBoundingClientRect();
  const holdsText = each.matches("h1, h3, p, li, th, td, dd, pre");
  return inner.width && (inner.left < outer.left - 1 || inner.right > outer.right + 1)
    || holdsText && each.scrollWidth > each.clientWidth + 1;
}).map(each => each.outerHTML.slice(0, 200))
"""


def test_names_stay_text_nothing_is_fetched_and_nothing_overflows(run, tmp_path):
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    name = "<i id=injected>$(x)'.csv"
    hostile_table().to_csv(name, index=False)
    flags = "-k 5 --scale standard --exclude 1 --categorical 3 --describe 4,5 --report table.html"
    run(f"fit {shlex.quote(name)} {flags}")
    places = np.random.default_rng(0).normal((-17, 180), 4, (600, 2))
    model = gpukm.fit(places, 40, metric="haversine-km", random_state=0)
    gpukm.write_report(model, places, "map.html", describe={HOSTILE[1]: HOSTILE * 120})

    with browser(executable, tmp_path / "browser") as tab:
        tab.call("Page.setBypassCSP", enabled=True)  # the escaping must hold without that guard
        for page in Path("map.html").absolute(), Path("table.html").absolute():
            assert tab.open(page) == [page.as_uri()]
            assert tab.evaluate("document.querySelectorAll('script, img, #injected').length") == 0
            assert tab.evaluate("document.querySelectorAll('svg .dots').length") >= 5
            for media, width in ("screen", 1280), ("screen", 390), ("print", _PRINTED_WIDTH):
                size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
                tab.call("Emulation.setDeviceMetricsOverride", **size)
                tab.call("Emulation.setEmulatedMedia", media=media)
                assert tab.evaluate(_OVERFLOWING) == [], (page.name, media, width)
        assert tab.evaluate("document.title") == f"5 segments in {name}"
        text = tab.evaluate("document.body.innerText")
        assert [each for each in HOSTILE[:4] if each not in text] == []
        assert shlex.split(tab.evaluate("document.querySelector('pre').innerText"))[2] == name
