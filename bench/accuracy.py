"""Error and log loss on public data sets, beside CatBoost, LightGBM and two text classifiers.

Each result is cached in bench/work/accuracy: a peer's until it is deleted, and duckbayes's until its source changes.
The table shows every cached result. With the default seed and all sets, it also replaces the one in docs/accuracy.md.
"""

import argparse
import hashlib
import json
import re
import sys
from functools import partial

import pandas as pd
from accuracy_peers import TABLE_PEERS, TEXT_PEERS
from accuracy_sets import LABEL, ROOT, SEED, DataSet, Method, get_cache_path, list_data_sets, measure_method
from duckbayes import NaiveBayes
from threadpoolctl import threadpool_limits

PAGE = ROOT / "docs" / "accuracy.md"
GROUPS = ("raw", "unseen", "text", "tidy")


def predict_duckbayes(method: str, data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    model = NaiveBayes(method=method).fit(training.drop(columns=LABEL), training[LABEL])
    return pd.DataFrame(model.predict_proba(test), columns=model.classes_)


DUCKBAYES_METHODS: dict[str, Method] = {name: partial(predict_duckbayes, name) for name in ("auto", "naive")}
METHOD_NAMES = [*DUCKBAYES_METHODS, *TABLE_PEERS, *TEXT_PEERS]


def hash_source() -> str:
    """Return a short hash of the Python and SQL source of duckbayes."""
    paths = sorted([*(ROOT / "pipeline").rglob("*.py"), *(ROOT / "sql").rglob("*.sql")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def collect_results(data_sets: list[DataSet], method_names: list[str], seed: int) -> pd.DataFrame:
    """Return one row per cached result, after measuring those of `method_names` that the cache lacks."""
    source_hash, results = hash_source(), []
    for data_set in data_sets:
        for name, method in (DUCKBAYES_METHODS | (TEXT_PEERS if data_set.group == "text" else TABLE_PEERS)).items():
            path = get_cache_path(data_set, f"{name}-{source_hash}" if name in DUCKBAYES_METHODS else name, seed)
            if not path.exists() and name in method_names:
                with threadpool_limits(1):
                    result = json.dumps(measure_method(method, data_set, seed))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(result)
                print(data_set.name, name, result, file=sys.stderr)
            if path.exists():
                results.append(
                    {"set": data_set.name, "group": data_set.group, "method": name} | json.loads(path.read_text())
                )
    return pd.DataFrame(results)


def format_row(title: str, row_count: str, results: pd.DataFrame, digits: int) -> str:
    """Return a table row of the means of each method that has every set of `results`. The lowest are bold."""
    by_method = results.groupby("method")
    means = by_method[["error", "log_loss"]].mean()[by_method.size() == results["set"].nunique()]

    def format_metric(metric: str, method: str, decimals: int) -> str:
        rounded = means[metric].round(decimals)
        text = f"{rounded[method]:.{decimals}f}"
        return f"**{text}**" if rounded[method] == rounded.min() else text

    cells = [
        f"{format_metric('error', name, digits)} / {format_metric('log_loss', name, 3)}" if name in means.index else ""
        for name in METHOD_NAMES
    ]
    return f"| {title} | {row_count} | {' | '.join(cells)} |"


def format_results(results: pd.DataFrame) -> str:
    """Return a Markdown table with each group's means, followed by its sets."""
    lines = [f"| set | rows | {' | '.join(METHOD_NAMES)} |", "|---|" + "--:|" * (len(METHOD_NAMES) + 1)]
    for group in GROUPS:
        if len(members := results[results["group"] == group]):
            lines.append(format_row(f"**{group}: mean of {members['set'].nunique()}**", "", members, 2))
            lines += [format_row(name, f"{rows['rows'].iloc[0]:,}", rows, 1) for name, rows in members.groupby("set")]
    return "\n".join(lines)


def format_sources(data_sets: list[DataSet]) -> str:
    """Return a Markdown table with the credit and licence of each of `data_sets`."""
    rows = sorted(f"| {data_set.name} | {data_set.credit} | {data_set.licence} |" for data_set in data_sets)
    return "\n".join(["| set | from | licence |", "|---|---|---|", *rows])


def replace_section(marker: str, text: str) -> None:
    """Replace what stands between the two comments with `marker` in PAGE by `text`."""
    pattern = re.compile(rf"(<!-- {marker} -->\n).*?(<!-- end of {marker} -->)", re.DOTALL)
    PAGE.write_text(pattern.sub(lambda match: f"{match[1]}{text}\n{match[2]}", PAGE.read_text("utf-8")), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=SEED, help="of the shuffle")
    parser.add_argument("--sets", nargs="+", default=GROUPS, metavar="NAME", help="sets or groups")
    parser.add_argument("--methods", nargs="*", choices=METHOD_NAMES, default=METHOD_NAMES, help="those to measure")
    arguments = parser.parse_args()
    data_sets = [data_set for data_set in list_data_sets() if {data_set.name, data_set.group} & set(arguments.sets)]
    if not data_sets:
        parser.error(f"--sets matches no data set. The groups are: {', '.join(GROUPS)}.")
    results = collect_results(data_sets, arguments.methods, arguments.seed)
    if results.empty:
        parser.error("No result is cached. Name at least one method after --methods.")
    seconds = results.pivot(index="set", columns="method", values="cpu_seconds")
    print(f"CPU seconds to fit and predict one split\n\n{seconds.to_string(float_format='%.1f', na_rep='')}\n")
    print(f"Error in percent / log loss\n\n{format_results(results)}")
    if arguments.seed == SEED and arguments.sets == GROUPS:
        replace_section("results", format_results(results))
        replace_section("sources", format_sources(data_sets))


if __name__ == "__main__":
    main()
