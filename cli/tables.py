"""Results as people read them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qareid.runtime.results import Person, Remark, Suggestion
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
        columns = ["person", "camera", "time", "offset", "source"]
        rows = ([match["score"], odds(match["false_match"]), *map(match.get, columns)] for match in each["matches"])
        print_table(["score", "by chance", *columns], rows)
    if "report" in result:
        print(f"Report: {printable(result['report'])}")


def odds(false_match: float) -> str:
    """How often a stranger would match as well."""
    if false_match < 0.001:
        return "under 1 in 1,000"
    return f"1 in {1 / false_match:.0f}" if false_match < 0.5 else "often"


def show_suggestions(suggestions: list[Suggestion]) -> None:
    rows = ([each["person"], each["other"], each["clothes"], odds(each["false_match"])] for each in suggestions)
    print_table(["person", "may be", "clothes", "by chance"], rows)


def show_preview(preview: Mapping[str, Any]) -> None:
    show_people(preview["person"])
    if preview["likely_same"]:
        print("\nThese may be the same person, and are not erased with them:")
        show_suggestions(preview["likely_same"])


def show_erasure(result: Result) -> None:
    if "person" in result:
        show_preview(result)
    left = "Erased {erased:,} sightings; {sightings:,} of {people:,} people are left"
    print(left.format(**result) if "erased" in result else "Nothing was erased")
    for notice in result.get("notices", []):
        print(printable(f"{notice['path']}: {notice['reason']}"))


def show_people(result: Result) -> None:
    if "undone" in result:
        print("Undone:", result["undone"], result["person_id"], *result["other_ids"])
    elif "suggestions" in result:
        show_suggestions(result["suggestions"])
    else:
        show_roster(result.get("people", [result]))


def show_roster(people: list[Person]) -> None:
    rows = (
        [
            each["person_id"],
            each["name"],
            each["visits"],
            each["sightings"],
            each["last_seen"],
            ", ".join(each["cameras"]),
        ]
        for each in people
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
