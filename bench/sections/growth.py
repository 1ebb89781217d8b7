"""How flake's time and memory grew from the smallest scale factor to the largest."""

from bench.options import Options
from bench.report import Report, as_ratio, print_table


def run(options: Options, report: Report) -> None:
    small, large = options.scales[0], options.scales[-1]
    if small == large:
        return

    span = f"from SF{small:g} to SF{large:g}"
    growth = {
        kind: {name: at[large] / at[small] for name, at in figures.items() if large in at}
        for kind, figures in [("time", report.seconds), ("memory", report.memory)]
    }
    rows = [
        [name, *(as_ratio(ratios[name]) if name in ratios else "" for ratios in growth.values())]
        for name in growth["time"] | growth["memory"]
    ]
    print_table(f"flake's growth {span}", ["statement", *growth], rows)

    for kind, ratios in growth.items():
        if ratios:
            worst = max(ratios, key=ratios.__getitem__)
            report.ratio_bar(f"{kind} {span}, worst ({worst})", ratios[worst], large / small)
