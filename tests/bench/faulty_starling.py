"""Stands in for the program: it runs the real one, and misbehaves as the product's size says."""

import os
import subprocess
import sys
import time
from pathlib import Path

words = sys.argv[1:]
shape = words[words.index("--shape") + 1] if "--shape" in words else ""
if shape == "11x11x11":
    sys.exit("starling: error: the board caught fire")
if shape == "12x12x12" and not Path("mended").exists():
    sleeper = subprocess.Popen(["sleep", "600"], process_group=0)
    Path("sleeper.draft").write_text(str(sleeper.pid))
    Path("sleeper.draft").rename("sleeper")
    time.sleep(600)
with open("runs", "a") as log:
    print(shape, file=log)
subprocess.run([os.environ["REAL_STARLING"], *words], check=True)
if shape == "13x13x13" and Path("runs").read_text().count(shape) == 3:
    with open(words[words.index("--out") + 1], "r+b") as product:
        product.seek(-4, os.SEEK_END)
        product.write(bytes(4))
