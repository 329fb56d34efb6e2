import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import qstkit
from qstkit import DataError, circuits, solvers

HOSTILE = '<script>document.title="x"</script><b id="injected">{{ 7 * 7 }}'

# A frame lets a script of the test's look at the page, which allows no script of its own.
PROBE = """<iframe src="report.html" width="420" height="600"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth),
    text: page.body.innerText,
    injected: page.querySelectorAll("script, #injected").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


@pytest.fixture(scope="module")
def fit():
    circuit = circuits.random(2, seed=1)
    circuit.name = HOSTILE
    counts = qstkit.measure(circuit, seed=0)
    origin = replace(counts.origin, backend=HOSTILE, job_ids=(HOSTILE,), notes=(HOSTILE,))
    return qstkit.reconstruct(replace(counts, origin=origin), seed=7)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    fit.report(path := tmp_path_factory.mktemp("report") / "report.html")
    return path


def test_page_has_no_external_references(fit, page):
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page.read_text(encoding="utf-8"))
    assert len(addresses) == len(fit.list_report_plots()) >= 4
    assert all(address.startswith("data:") for address in addresses)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_page_renders_in_a_browser(fit, page):
    (probe := page.with_name("probe.html")).write_text(PROBE)
    flags = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        f"--user-data-dir={page.parent / 'profile'}",
    ]
    command = ["chromium", *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    assert len(seen["widths"]) == len(fit.list_report_plots()) and min(seen["widths"]) > 400
    assert (seen["injected"], seen["overflow"]) == (0, 0)
    assert seen["text"].count(HOSTILE) == 6
    estimate = fit.fidelity()
    order = [f"Fidelity {estimate.value:.4f}", f"interval {estimate.low:.4f}", "The state"]
    places = [seen["text"].index(text) for text in [*order, "The fit is good", "Seed\t7"]]
    assert places == sorted(places)


def test_notebook_display_escapes_text(fit):
    shown = fit._repr_html_()
    assert f"Fidelity {fit.fidelity().value:.4f}" in shown
    assert "<script" not in shown and 'role="alert"' not in shown


def test_warnings_follow_the_headline_which_is_the_purity_without_a_target():
    counts = qstkit.Counts.from_array(list("XYZ"), [[80, 20], [50, 50], [100, 0]])
    shown = qstkit.reconstruct(counts, solvers.LinearInversion())._repr_html_()
    assert re.search('Purity .*role="alert".*unphysical.*<table>', shown, re.DOTALL)


def test_failed_report_keeps_the_old_file(fit, page):
    before = page.read_bytes()
    with pytest.raises(DataError, match="target"):
        fit.report(page, [1, 0])
    assert page.read_bytes() == before
