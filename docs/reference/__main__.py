from pathlib import Path

from docs.reference import pages

for name, text in pages().items():
    (Path(__file__).parents[1] / name).write_text(text, encoding="utf-8", newline="\n")
