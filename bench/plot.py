"""Draws docs/benchmarks.png from the first table of docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = {
    "from Python µs": "lotcast",
    "NumPy µs": "NumPy",
    "torch by blocks µs": "torch, by blocks",
    "llama.cpp µs": "llama.cpp",
    "torch µs": "torch",
    "transformers µs": "transformers",
}


def first_table() -> list[dict[str, str]]:
    parts = (DOCS / "benchmarks.md").read_text().split("\n\n")
    table = next(part for part in parts if part.startswith("|"))
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    rows = [row for row in first_table() if row["rows"] == "broad"]
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    for (column, label), marker in zip(COLUMNS.items(), "oxDs^v", strict=True):
        timed = [row for row in rows if row[column] != "-"]
        times = [float(row[column].replace(",", "")) for row in timed]
        axes.plot(times, [row["mode"] for row in timed], marker, label=label)
    axes.set(xscale="log", xlabel="µs a row, one core, 128,256 float32 logits in cache")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(COLUMNS), frameon=False)
    figure.savefig(DOCS / "benchmarks.png", dpi=110)


if __name__ == "__main__":
    main()
