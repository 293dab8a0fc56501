"""Run the code on pages of the manual, and renew the output and the pictures that they show.

Run as ``python docs/pages.py docs/tutorial.md``. A ``text`` block right after a ``python`` block
holds what that prints, and a picture that the code saves goes to ``docs/pictures``.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

PICTURES = Path(__file__).resolve().parent / "pictures"
BLOCK = re.compile(
    r"^ *```python\n(?P<code>.*?)^ *```\n(?:\n```text\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)


def run(page: Path) -> str:
    """Run a page's blocks in the current folder, and return its text with their output."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}

    def run_block(block: re.Match[str]) -> str:
        lines_above = "\n" * text.count("\n", 0, block.start("code"))  # for true line numbers
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(lines_above + textwrap.dedent(block["code"]), page, "exec"), namespace)
        if block["output"] is None:
            return block[0]
        if not printed.getvalue().strip():
            raise ValueError(f"{page.name} shows output for a block that prints nothing.")
        output = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        return text[block.start() : block.start("output")] + output + "```"

    return BLOCK.sub(run_block, text)


def renew(page: Path) -> None:
    """Rewrite a page's output, and replace the pictures that it shows."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = run(page)
        page.write_text(text, "utf-8")
        for picture in Path().glob("*.png"):
            if f"pictures/{picture})" in text:
                shutil.copy(picture, PICTURES)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        renew(Path(name).resolve())
