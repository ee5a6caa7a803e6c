"""Prints the figures of docs/memory.md: all, or the parts named after the data folder."""

import argparse
import asyncio
from pathlib import Path

from benchmarks.memory import SPLIT, banking, few_classes, languages, new_classes

PARTS = {"few_classes": few_classes, "new_classes": new_classes, "languages": languages}


async def main(folder: Path, parts: list[str]) -> None:
    print(SPLIT, end="\n\n")
    for part in parts or ["banking", *PARTS]:
        if part == "banking":
            await banking.print_table(folder)
        else:
            print(*await PARTS[part].figures(folder), sep="\n")
        print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of shared data")
    parser.add_argument("--only", action="append", default=[], choices=["banking", *PARTS])
    arguments = parser.parse_args()
    asyncio.run(main(arguments.data, arguments.only))
