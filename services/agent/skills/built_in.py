"""The skills that every owner has. The instructions of each are beside this file, as NAME.md."""

from pathlib import Path

DESCRIPTIONS = {"documents": "to make a chart, spreadsheet, document, slides or PDF"}
# `spaces` comes with the tool set of that name, which the prompt describes already.
INSTRUCTIONS = {
    name: Path(__file__).with_name(f"{name}.md").read_text("utf-8").strip() for name in (*DESCRIPTIONS, "spaces")
}
