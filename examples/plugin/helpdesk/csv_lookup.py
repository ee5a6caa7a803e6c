"""A tool plugin."""

import csv

from agents_stream.plugins import (
    Action,
    Invocation,
    Json,
    Resources,
    Schema,
    SetupError,
    Tool,
    ToolError,
    object_of,
)


class CsvLookup(Tool):
    """Returns the row of a CSV file that has a given key. The file is read once, at the start."""

    file: str
    """A path from the flow's folder."""
    column: str
    """The column that holds the keys."""

    def declared_arguments(self) -> Schema:
        return object_of({"key": {"type": "string", "description": f"The row's {self.column}."}})

    async def open(self, name: str, resources: Resources) -> list[Action]:
        with (resources.folder / self.file).open(encoding="utf-8-sig", newline="") as file:
            table = csv.DictReader(file)
            if self.column not in (table.fieldnames or ()):
                raise SetupError(f"{self.file} has no column '{self.column}'. Correct `column`.")
            rows = {row[self.column]: row for row in table}

        async def look_up(call: Invocation) -> Json:
            if (key := call.arguments["key"]) not in rows:
                raise ToolError(f"No row has the {self.column} '{key}'.")
            return rows[key]

        description = self.description or f"Looks up a row of {self.file} by its {self.column}."
        schema = self.declared_arguments()
        return [Action(self, name, description, schema, look_up, repeatable=True)]
