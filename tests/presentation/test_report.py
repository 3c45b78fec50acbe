"""The report, in a real browser, at the widths of a phone and of a desktop."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, T, unavailable
from duckbayes import NaiveBayes, connect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
BROWSER_FLAGS += ["--disable-component-update", "--disable-sync"]
PHONE, DESKTOP = 390, 1240
CHURN = pd.read_csv(ROOT / "data/churn.csv")
at_both_widths = pytest.mark.parametrize("width", [PHONE, DESKTOP])

LIST_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
LIST_CLIPPED_TEXT = """() => [...document.querySelectorAll('.chart :is(span, td, th)')].filter((element) => {
  if (!element.checkVisibility() || !element.textContent.trim()) return false;
  const [box, card] = [element, element.closest('.card')].map((each) => each.getBoundingClientRect());
  const isOutside = !element.closest('.scroll') && (box.left < card.left || box.right > card.right);
  const isTiny = parseFloat(getComputedStyle(element).fontSize) < 11;
  return isOutside || isTiny || element.scrollWidth > element.clientWidth + 1;
}).map((element) => element.textContent)"""
LIST_COLORS = """() => {
  const context = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const toRgb = (color) => {
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
  };
  const pairs = new Set();
  for (const element of document.querySelectorAll('body *')) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.textContent.trim());
    if (!hasText || !element.checkVisibility()) continue;
    let opaque = element;
    while (getComputedStyle(opaque).backgroundColor === 'rgba(0, 0, 0, 0)') opaque = opaque.parentElement;
    pairs.add(`${getComputedStyle(element).color};${getComputedStyle(opaque).backgroundColor}`);
  }
  return [...pairs].map((pair) => pair.split(';').map(toRgb));
}"""
IS_FOCUS_VISIBLE = """() => {
  const element = document.activeElement, box = element.getBoundingClientRect();
  const topmost = document.elementFromPoint(box.left + box.width / 2, box.top + 2);
  return element.contains(topmost) && getComputedStyle(element).outlineStyle !== 'none';
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS).new_context(offline=True)


@pytest.fixture
def open_report(browser):
    """Opens a report. The test fails if the page logs anything, or requests anything but itself."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))

    def open_page(path, width=DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def churn_report(tmp_path_factory):
    """The report on the bundled data, after two nights whose labels have arrived."""
    directory = tmp_path_factory.mktemp("churn")
    database = connect(directory / "churn.duckdb")
    database.load("churn", CHURN)
    database.train("churn", label="churn")
    source = (ROOT / "data/churn_new.csv").as_posix()
    (directory / "job.toml").write_text(f'[score]\nmodel = "churn"\nsources = ["{source}"]\noutput = "out.csv"\n')
    database.run(directory / "job.toml", date="2030-01-02")
    nights = "('churn', 1, '2030-01-01', 200, 180, 0.7), ('churn', 1, '2030-01-02', 200, 150, 0.62)"
    columns = "model, version, night, n_scored, n_labelled, accuracy"
    database.sql(f"insert into _nb_performance ({columns}) values {nights}", write=True)
    return database.report("churn", output=directory / "churn.html")


@pytest.fixture(scope="module")
def many_classes_report(tmp_path_factory):
    """The report on 19 classes with long names, and features with long names and many values."""
    generator = np.random.default_rng(0)
    classes = generator.integers(19, size=1_900)
    rows = pd.DataFrame({"label": [f"diaporthe-stem-canker-{index:02}" for index in classes]})
    rows["days_since_the_previous_campaign_contact"] = classes * 1_000 + generator.normal(0, 3_000, len(rows)).round(2)
    rows["job"] = generator.choice(["student", "student teacher", "<=50K", "retired"], len(rows))
    rows["town"] = [f"town {index}" for index in classes * 3 + generator.integers(9, size=len(rows))]
    database = connect(tmp_path_factory.mktemp("classes") / "m.duckdb")
    database.train(rows, name="m", label="label")
    return database.report("m", output=database.path.with_suffix(".html"))


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def get_heat_rows(page):
    """Return the cells of the only heat map that the search leaves."""
    return page.locator(".feature:visible tbody tr").evaluate_all(LIST_ROWS)


def get_bars(page, selector):
    return dict(zip(get_texts(page, f"{selector} .label"), get_texts(page, f"{selector} .value"), strict=True))


def compute_luminance(rgb):
    """Return the relative luminance, as WCAG 2 defines it."""
    channels = np.array(rgb) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


def test_the_charts_and_tables_show_the_data(churn_report, open_report):
    page = open_report(churn_report)
    assert get_bars(page, "#balance")["yes"] == f"{(CHURN['churn'] == 'yes').mean():.1%}"
    assert sum(map(int, get_texts(page, "#confusion td"))) == len(CHURN) / 5
    assert set(next(iter(get_bars(page, "#dependence"))).split(" × ")) == {"internet", "monthly_charge"}
    assert get_texts(page, "#runs td")[:2] == ["2030-01-02", "succeeded"]
    assert "contract" in get_texts(page, "#drift tbody th") and "C00" not in churn_report.read_text()

    page.click("#columns th:has-text('Column')")
    assert get_texts(page, "#columns td:first-child") == sorted(CHURN.columns.drop("churn"))
    page.fill("#search", "CONTR")
    assert (
        get_texts(page, "#columns tr:visible td:first-child") == get_texts(page, ".feature:visible h3") == ["contract"]
    )
    counts = pd.crosstab(CHURN["contract"], CHURN["churn"])
    likelihood = (counts + 1) / (counts + 1).sum()
    assert {row[0]: row[3] for row in get_heat_rows(page)} == likelihood["yes"].map("{:.1%}".format).to_dict()
    page.dblclick(".feature:visible th:has-text('yes')")
    assert [row[0] for row in get_heat_rows(page)] == counts["yes"].sort_values().index.tolist()
    page.select_option("#measure", "rows")
    page.fill("#search", "two_year")
    assert get_heat_rows(page) == [
        ["two_year", *(f"{n:,}" for n in [counts.loc["two_year"].sum(), *counts.loc["two_year"]])]
    ]


def test_measured_performance_stands_beside_the_held_out_metric(churn_report, open_report):
    page = open_report(churn_report)
    held_out = page.text_content(".tile:has-text('held-out rows') b")
    assert "62.0%on 150 labelled rows" in page.text_content("#headline")
    assert page.locator("#performance tbody tr").evaluate_all(LIST_ROWS)[0][:6] == [
        "2030-01-02",
        "1",
        "200",
        "150",
        "62.0%",
        held_out,
    ]
    latest, earlier = (marker.bounding_box() for marker in page.locator(".performance .marker").all())
    assert (
        latest["x"] > earlier["x"]
        and latest["y"] > earlier["y"] > page.locator(".performance .reference").bounding_box()["y"]
    )


@at_both_widths
def test_the_slider_updates_the_confusion_counts(churn_report, open_report, width):
    page = open_report(churn_report, width)
    assert get_texts(page, "#threshold-counts td") == get_texts(page, "#confusion td")[::-1]
    positives, negatives = (int(count) for count in get_texts(page, "#classes td:nth-child(2)")[::-1])
    before = page.locator(".curves:visible .roc .marker").bounding_box()
    page.focus("#threshold")
    page.keyboard.press("Home")
    assert get_texts(page, "#threshold-counts td") == [str(positives), "0", str(negatives), "0"]
    assert get_texts(page, ".outcome dd") == ["0.00", f"{100 * positives / 400:.1f}%", "100.0%", "100.0%"]
    assert page.locator(".curves:visible .roc .marker").bounding_box()["x"] > before["x"]
    page.select_option("#positive", label="no")
    assert get_texts(page, ".curves:visible h4")[0] == "ROC of no"
    assert get_texts(page, "#threshold-counts td")[0] == str(negatives)


@at_both_widths
def test_every_chart_can_be_read(many_classes_report, churn_report, open_report, width):
    for report in (churn_report, many_classes_report):
        page = open_report(report, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(LIST_CLIPPED_TEXT) == []
        assert page.locator(".card:has(.sortable) .overflow-hint:visible").count() == 0
        assert page.locator("#waterfall .track").first.bounding_box()["width"] > 250
        assert [plot.bounding_box()["width"] > 240 for plot in page.locator(".curves:visible svg").all()] == [True] * 3
    assert page.locator("#confusion td").evaluate_all("cells => Math.min(...cells.map(cell => cell.offsetWidth))") >= 26
    assert page.locator(".card:has(#confusion) .overflow-hint").is_visible() == (width == PHONE)


@at_both_widths
def test_the_headline_and_the_smoothing_are_explained(churn_report, open_report, width):
    page = open_report(churn_report, width)
    assert page.locator(".tile small:visible", has_text="on 400 held-out rows").count() == 1
    assert "always predicting the most frequent class, “no”" in page.inner_text("#headline")
    assert "held out at random" in page.inner_text("#split")
    page.fill("#search", "contract")
    count, total = len(CHURN.query("contract == 'monthly' and churn == 'no'")), sum(CHURN["churn"] == "no")
    expected = f"({count} + 1) / ({total:,} + 1 × 3) = {get_heat_rows(page)[0][2]}"
    assert expected in page.inner_text(".feature:visible .caption")


@at_both_widths
def test_search_finds_a_value_of_a_feature_and_survives_back(many_classes_report, churn_report, open_report, width):
    page = open_report(many_classes_report, width)
    for query, value in [
        ("job=student", "student"),
        ("JOB = <=50k", "<=50K"),
        ("<=50K", "<=50K"),
        ("job=ret", "retired"),
    ]:
        page.fill("#search", query)
        assert [row[0] for row in get_heat_rows(page)] == [value]
    page.fill("#search", "days=5000")
    [[low, high]] = (re.findall(r"[\d.]+", row[0]) for row in get_heat_rows(page))
    assert float(low) < 5000 <= float(high)

    for follow_link in (lambda: page.click("nav a[href='#quality']"), lambda: page.goto(churn_report.as_uri())):
        page.fill("#search", "job=student")
        follow_link()
        page.go_back()
        counts = [page.locator(selector).count() for selector in (".feature:visible", "#columns tbody tr:visible")]
        assert (page.input_value("#search"), counts) in [("job=student", [1, 1]), ("", [3, 3])]


@at_both_widths
def test_no_row_is_hidden_without_a_note(many_classes_report, open_report, width):
    page = open_report(many_classes_report, width)
    assert page.locator("#classes tbody tr:visible").count() == 19
    assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollHeight <= box.clientHeight + 1)")
    page.select_option("#measure", "posterior")
    card = page.locator(".feature:has(h3:text-is('town'))")
    assert card.locator(".hidden-note").inner_text() == f"Showing {card.locator('tbody tr').count()} of 63 rows."
    card.locator(".more").click()
    assert card.locator("tbody tr").count() == 63 and card.locator(".hidden-note").is_hidden()


@at_both_widths
def test_the_keyboard_focus_is_never_under_the_sticky_controls(churn_report, open_report, width):
    page = open_report(churn_report, width)
    page.locator(".feature th button").last.focus()
    for _ in range(24):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(IS_FOCUS_VISIBLE)


@at_both_widths
def test_printed_tables_name_their_measure_and_all_text_has_contrast(churn_report, open_report, width):
    page = open_report(churn_report, width)
    for colors in page.evaluate(LIST_COLORS):
        darker, lighter = sorted(map(compute_luminance, colors))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colors
    page.select_option("#measure", "posterior")
    page.emulate_media(media="print")
    assert page.locator("#measure").is_hidden() and page.locator("[data-show=threshold]").is_visible()
    assert [text.partition(":")[0] for text in get_texts(page, ".feature .caption:visible")] == ["P(class | value)"] * 8


def test_values_are_text_wherever_they_stand(sh, open_report):
    names = ["</script><b>bold</b>", "<!--<script>", "'] + \"{{ 7 * 7 }}", "constructor", "__proto__", "猫と犬"]
    indices = np.random.default_rng(0).integers(len(names), size=300)
    rows = pd.DataFrame(
        {name: np.take(names, indices + shift, mode="wrap") for shift, name in enumerate([*names, "<b>y"])}
    )
    database = connect()
    database.load("<b>set", rows)
    database.train("<b>set", label="<b>y", name="<b>m</b>", alpha=0, categorical=names)
    page = open_report(database.report("<b>m</b>"))
    for selector in (
        "#balance .label",
        "#importance .label",
        "#columns td:first-child",
        ".heat tbody th",
        "#positive option",
    ):
        assert set(get_texts(page, selector)) - {"other classes"} == set(names)
    assert "+∞" in get_texts(page, "#waterfall .value")
    assert not {"bold", "y", "m", "set"} & set(get_texts(page, "b"))


def test_a_large_model_stays_within_the_window_and_every_value_can_be_found(sh, open_report):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.integers(3, size=(3_000, 39))).add_prefix("特徴_")
    rows["市区町村"] = [f"東京都のとても長い名前の町 {number % 1_000:03}" for number in range(len(rows))]
    rows["label"] = [f"分類 {chr(65 + number)} の名前" for number in generator.integers(26, size=len(rows))]
    database = connect()
    database.train(rows, name="m", label="label", categorical="市区町村")
    page = open_report(database.report("m"))
    page.locator(".feature").nth(39).scroll_into_view_if_needed()
    page.locator(".feature").nth(39).locator("tbody tr").first.wait_for()
    page.fill("#search", "町 987")
    assert [row[:2] for row in get_heat_rows(page)] == [["東京都のとても長い名前の町 987", "3"]]
    page.fill("#search", "市区")
    assert len(get_heat_rows(page)) < 30
    assert page.evaluate("document.documentElement.scrollWidth") <= DESKTOP


def test_a_file_with_no_records_says_what_it_leaves_out(sh, open_report):
    sh.train("x,y,label" + " / 0,0,A / 1,1,A / 0,1,B / 1,0,B" * 25, "--method auto")
    sh("export t --format duckdb -o published.duckdb")
    sh("--db published.duckdb report t")
    page = open_report("t.html")
    assert "need the training records" in page.text_content("main")
    assert any(" × " in label for label in get_bars(page, "#waterfall")) and get_texts(page, "#combinations td")


def test_a_saved_estimator_with_one_class_and_a_normal_curve_has_a_report(sh, open_report):
    database = connect()
    database.save("m", NaiveBayes(gaussian="x").fit(pd.DataFrame({"x": [1.0, 3.0]}), ["A", "A"]))
    content = open_report(database.report("m")).text_content("main")
    assert "No rows were held out" in content and "A 2 ± 1" in content


def test_dependences_count_a_row_by_its_weight(sh, open_report):
    sh.train("a,b,n,label / x,x,500,A / y,y,500,A / x,y,0,A / y,x,0,A", "--weight n")
    sh("report t")
    assert get_texts(open_report("t.html"), "#dependence .value") == ["0.693"]  # ln 2, less 1/2000 for chance.


def test_a_report_never_overwrites_data(sh):
    sh.train(T)
    assert "ends in .html" in sh("report t -o t.csv", code=2).stderr
    assert "no model 'u'" in sh("report u", code=1).stderr
    assert not list(Path().glob("*.html"))
