"""The manual's pages, and their blocks of commands.

tests/docs/test_docs.py runs each page's blocks in order, in a folder that has only build/ and
examples/. A block that cannot run there has one of these marks:

    # Run by FILE               As its first line. That test file takes the block from the page
                                with blocks_run_by(__file__), and runs it.
    # Needs boards              As its first line. Nothing has run it.
    <!-- Not run: REASON -->    Above the block. The tests do not run it.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from program import BUILD, ENVIRONMENT, HANG_SECONDS, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@dataclass
class Block:
    excuse: str
    language: str
    text: str

    @property
    def is_commands(self):
        return self.language in ("sh", "bash", "console")

    @property
    def runner(self):
        """The test file that claims to run it."""
        mark = re.match(r"\s*# Run by ([\w./-]*\w)", self.text)
        return mark and ROOT / mark[1]

    @property
    def is_not_run(self):
        return bool(self.excuse or re.match(r"\s*# Needs boards", self.text))


def blocks_of(page):
    pattern = r"(?ms)^(?: *<!-- Not run: ([^\n]+) -->\n)? *```(\w*)\n(.*?)^ *```$"
    return [Block(*parts) for parts in re.findall(pattern, page.read_text())]


def blocks_run_by(test_file):
    """The text of each block that is marked as run by that file."""
    blocks = [block for page in PAGES for block in blocks_of(page)]
    texts = [block.text for block in blocks if block.runner == Path(test_file).resolve()]
    assert texts, f"no block of the manual names {test_file}"
    return texts


def shell(text):
    """The command that runs a block, and fails if any part of it does."""
    return ["bash", "-eo", "pipefail", "-c", text]


def type_in(folder, text, **variables):
    """Runs a block that must succeed, with `starling` and this interpreter on the PATH."""
    path = f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        shell(text),
        cwd=folder,
        env={**ENVIRONMENT, "PATH": path, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert result.returncode == 0, text + result.stderr
    return result
