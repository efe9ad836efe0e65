"""Results as people read them."""

from collections.abc import Iterable, Sequence
from typing import Any

from qareid.runtime.results import Remark
from qareid.runtime.support.command import Result

MOST_REMARKS = 10
PROTOCOL_NAMES = {
    "general": "general",
    "cc": "clothes-changing",
    "sc": "same clothes",
    "swapped": "swapped (a simulated change of clothes)",
}


def print_table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        *(Column(head, overflow="fold") for head in heads), box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False
    )
    for row in rows:
        table.add_row(*("" if cell is None else printable(cell) for cell in row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 10_000  # a pipe gets each row on one line
    console.print(table)


def printable(value: object) -> str:
    """Names come from files and users: their control characters must not reach the terminal."""
    return "".join(character if character.isprintable() else "?" for character in str(value))


def show_run(result: Result) -> None:
    print(f"{result['sightings']:,} sightings of {result['people']:,} people; {result['read']:,} files read now")
    if result["latency_ms"]:
        print(f"\nLatency per item, in ms, on {result['engine']['backend']} in {result['engine']['precision'].upper()}")
        print_table(
            ["stage", "p50", "p95", "p99"], ([stage, *ms.values()] for stage, ms in result["latency_ms"].items())
        )
    for name, camera in result.get("cameras", {}).items():
        print(printable(f"Camera {name}: {camera['frames']:,} frames, {camera['dropped']:,} dropped"))
    if result["expired"]:
        print(f"{result['expired']:,} sightings expired")
    show_remarks("Skipped", result["skipped"])
    show_remarks("Note:", result["notices"])
    print(f"\nReport: {printable(result['report'])}")


def show_remarks(label: str, remarks: list[Remark]) -> None:
    for remark in remarks[:MOST_REMARKS]:
        print(printable(f"{label} {remark['path']}: {remark['reason']}"))
    if len(remarks) > MOST_REMARKS:
        print(f"and {len(remarks) - MOST_REMARKS:,} more, which --json lists")


def show_search(result: Result) -> None:
    for each in result["results"]:
        print(printable(f"{each['query']}: {each['person'] or 'no match'} (threshold {each['threshold']:.2f})"))
        columns = ["score", "person", "camera", "time", "offset", "source"]
        print_table(columns, ([match[column] for column in columns] for match in each["matches"]))
    if "report" in result:
        print(f"Report: {printable(result['report'])}")


def show_people(result: Result) -> None:
    rows = (
        [
            each["person_id"],
            each["name"],
            each["visits"],
            each["sightings"],
            each["last_seen"],
            ", ".join(each["cameras"]),
        ]
        for each in result.get("people", [result])
    )
    print_table(["person", "name", "visits", "sightings", "last seen", "cameras"], rows)


def show_accuracy(result: Result) -> None:
    print("{dataset}, on {engine[backend]} in {engine[precision]}, {ranking}".format(**result))
    rows = [
        [PROTOCOL_NAMES[name], *ours.values(), " / ".join(map(str, result["paper"].get(name, {}).values()))]
        for name, ours in result["protocols"].items()
    ]
    print_table(["protocol", "Rank-1", "mAP", "valid queries", "clothes", "the paper's Rank-1 / mAP"], rows)


def show_ablation(result: Result) -> None:
    rows = (
        [row["row"], row["model"], *(f"{each['top1']} / {each['mAP']}" for each in row["protocols"].values())]
        for row in result["rows"]
    )
    if result["rows"]:
        print_table(["row", "model", *(f"{name} Rank-1 / mAP" for name in result["rows"][0]["protocols"])], rows)
