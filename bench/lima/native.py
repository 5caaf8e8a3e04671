"""Builds this folder's C and C++ on first use, into the cache that all checkouts share."""

import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "starling/lima"


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:24]


def draft_of(path: Path) -> Path:
    """Where to write a file before renaming it, since several processes may make it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{path.name}.{os.getpid()}")


def built(compiler: str, sources: Sequence[str], flags: Sequence[str]) -> Path:
    texts = [(HERE / source).read_text() for source in sources]
    units = [source for source in sources if not source.endswith(".hpp")]
    product = CACHE / "built" / f"{Path(sources[0]).stem}-{digest(compiler, *texts, *flags)}"
    if not product.exists():
        draft = draft_of(product)
        subprocess.run([compiler, "-Wall", *units, *flags, "-o", draft], cwd=HERE, check=True)
        draft.replace(product)
    return product
