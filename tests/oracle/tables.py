"""Writes tests/fixtures/tables: records as JSON Lines, and the same as pyarrow saves them.

pip install pyarrow && python tests/oracle/tables.py
"""

import json
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

FOLDER = Path(__file__).parents[1] / "fixtures/tables"


def tool(name: str, parameter: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": "", "parameters": schema}}


def chat(name: str, parameter: str) -> dict[str, Any]:
    """Parquet gives the arguments of all calls one type, so each gets the others' as nulls."""
    call = {"id": "a", "function": {"name": name, "arguments": {parameter: "wool"}}}
    messages = [
        {"role": "user", "content": f"Please {name} it.\nMerci, très bien."},
        {"role": "assistant", "reasoning_content": "A tool does that.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "done"},
        {"role": "assistant", "content": 'It is "done".'},
    ]
    return {"messages": messages, "tools": [tool(name, parameter)]}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    chats = [chat("spin", "fibre"), chat("dye", "cloth")]
    (FOLDER / "chats.jsonl").write_text("".join(json.dumps(record) + "\n" for record in chats))
    table = pyarrow.Table.from_pylist(chats).append_column("score", [[float("nan"), 1.0]])
    pyarrow.parquet.write_table(table, FOLDER / "chats.parquet")
    pairs = {"Question": ["1 + 1?", "2 + 2?", "3 + 3?"], "Answer": [2, 4, None]}
    pyarrow.parquet.write_table(pyarrow.table(pairs), FOLDER / "gap.parquet", compression="zstd")
