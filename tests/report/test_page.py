"""The page, in a real browser, and its figures as files."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from builders import rough_market, settlements
from playwright.sync_api import sync_playwright

from funding_bt import InputError, backtest, write_report
from funding_bt.report.html import latest_fans as fans

NASTY = "</script><script>window.ran=1</script><img/src=x>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def browse():
    """Open a page, and fail on any console error or request for anything else."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def visit(path):
            page, address = browser.new_page(offline=True), path.absolute().as_uri()
            page.on("pageerror", faults.append)
            page.on("console", lambda said: faults.append(said.text))
            page.on("request", lambda sent: sent.url == address or faults.append(sent.url))
            page.goto(address)
            page.wait_for_selector("body[data-drawn]")
            return page

        yield visit
        browser.close()
    assert faults == []


def charts(page):
    """Each chart's name, with the number of marks that it drew."""
    count = "c => [c.id, c.querySelectorAll('.role-mark path').length]"
    return dict(page.eval_on_selector_all(".chart", f"all => all.map({count})"))


def test_the_page_draws_sorts_picks_and_shows_names_as_text(browse):
    frames = rough_market(1, width=600, days=30, symbols=("AAA", "BBB", "<script>"))
    models = ["last", "ou", "ou:window=72h", "ou:shrink=false", {NASTY: "adaptive"}]
    asked = {"leads": ["1h", "4h"], "horizons": "8h"}
    page = browse(write_report(backtest("binance", data=frames, models=models, **asked)))
    drawn = charts(page)
    assert list(drawn) == [
        "rmse", "crps", "coverage", "pit", "fan", "cumulative-loss", "sweep", "skill-by-lead",
        "skill-by-horizon", "transform", "kernels", "reconstruction", "gaps",
    ]  # fmt: skip
    assert all(drawn.values())
    assert page.locator("h2").all_inner_texts()[:2] == ["Verdict", "Leaderboard"]
    assert page.evaluate("window.ran") is None
    assert NASTY in page.inner_text("#section-1")
    assert "<script>" in page.text_content("#rmse")

    contract = next(t for t in page.locator("#contract option").all_inner_texts() if "BBB" in t)
    before = page.inner_html("#fan")
    page.select_option("#contract", contract)
    page.select_option("#model", "ou")
    page.wait_for_selector(f'#fan >> text="{contract}: ou"')
    assert page.inner_html("#fan") != before
    assert "<script>" in page.inner_text("#contract").lower()

    column = page.locator("#section-1 td:nth-child(7)")
    for backwards in (False, True):
        page.click("#section-1 th:nth-child(7)")
        values = list(map(float, column.all_inner_texts()))
        assert values == sorted(values, reverse=backwards)


def test_sections_without_data_are_left_out(browse):
    run = backtest("binance", data=settlements(range(0, 240, 8)), models="last")
    page = browse(write_report(run))
    assert list(charts(page)) == ["rmse", "crps", "fan", "transform", "kernels"]
    assert "SIMULATED" not in page.inner_text("body")


def test_the_papers_report_and_its_figures(cli):
    cli("backtest --scenario premium-integral --out paper")
    cli("report paper --out pages/paper.html --figures figures")
    text = Path("pages/paper.html").read_text()
    for part in ("no replication", "0.4747", "of 27 tests", "20 configurations against last"):
        assert part in text
    for name in ("rmse", "coverage", "sweep", "fan"):
        words = "".join(ElementTree.parse(f"figures/{name}.svg").getroot().itertext())
        assert "SIMULATED" in words
        assert "(bp)" in words or "(%)" in words
    assert all("#d55e00" in Path(f"figures/{n}.svg").read_text() for n in ("rmse", "pit", "sweep"))


def test_png_and_refusals():
    run = backtest("gate", sample=True, models="last", symbols="btc")
    write_report(run, figures="figures", figure_format="png")
    assert Path("figures/fan.png").read_bytes().startswith(b"\x89PNG")
    Path("data.csv").write_text("precious")
    with pytest.raises(InputError, match=r"ends in \.html"):
        write_report(run, out="data.csv")
    assert Path("data.csv").read_text() == "precious"


@pytest.mark.parametrize("contracts", [3, 200, 2000, 20_000])
def test_fans_keep_to_their_budget(contracts):
    task_key = {"venue": "gate", "lead_hours": 0, "horizon_hours": 0, "simulated": True, "run": ""}
    counts = pl.DataFrame({"symbol": range(contracts), **task_key}).join(
        pl.DataFrame({"model": list("abcdefg")}), how="cross"
    )
    cutter = fans.FanCutter.within_budget(counts)
    assert 0 < 7 * contracts * len(cutter.model_keys) * cutter.targets <= fans.MOST_NUMBERS
