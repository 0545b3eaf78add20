"""Tables of genomes, which the terminal and the page share. Genomes end a row, so they can be copied."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lonas.costs.kinds import COSTS
from lonas.errors import visible
from lonas.scoring.catalogue import K_N

WHY_FINALISTS_DIFFER = (
    "Scores vary from draw to draw, and a search keeps the genomes whose draws were lucky. "
    "So the finalists' scores in the search flatter them, and the fresh ones decide."
)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def __str__(self) -> str:
        """Right-aligned columns, and a last one that runs free."""
        cells = [[visible(str(cell)) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in cells)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return str(Table(header, rows))


def score_title(name: str, ntk: str) -> str:
    return f"K_N ({ntk})" if name == K_N else name


def cost_cells(record: dict[str, Any]) -> dict[str, str]:
    return {
        (cost.title or name) + " (est.)" * cost.of_a_device: "-"
        if record.get(name) is None
        else cost.format(record[name])
        for name, cost in COSTS.items()
        if name in record or not cost.of_a_device
    }


def _score_cell(record: dict[str, Any], name: str) -> str:
    if record.get(name) is None:
        return "-"
    spread, earlier = record.get("spread", {}).get(name), record.get("in_search", {}).get(name)
    return f"{record[name]:.4g}" + (
        f" ± {spread:.2g}" if spread is not None else "" if earlier is None else f" ({earlier:.4g})"
    )


def genome_table(
    records: list[dict[str, Any]], scores: Sequence[str], ntk: str, latencies: dict[str, float]
) -> Table:
    rows = [
        ({"rank": each["rank"]} if "rank" in each else {"#": number})
        | cost_cells(each)
        | {score_title(name, ntk): _score_cell(each, name) for name in scores}
        | ({"ms": f"{latencies[each['genome']]:.2f}"} if latencies else {})
        | {"genome": each["genome"] + (f"  (failed: {each['failure']})" if each["failure"] else "")}
        for number, each in enumerate(records, 1)
    ]
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def block_table(blocks: list[dict[str, Any]]) -> Table:
    def cell(value: Any) -> Any:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "×".join(map(str, value)) if isinstance(value, tuple) else value

    names = list(dict.fromkeys(name for block in blocks for name in block))
    titles = ["SE" if name == "se" else name for name in names]
    return Table(titles, [[cell(block.get(name, "")) for name in names] for block in blocks])
