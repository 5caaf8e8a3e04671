"""A fuzzer finds little behind a harness that refuses even its seeds."""

import random
import subprocess

import pytest
from fuzz.seeds import write_seeds
from program import ENVIRONMENT, HANG_SECONDS
from rehearsal import FOLDER

REPLAY = FOLDER / "tests/fuzz_replay"


def verdicts(parser, files):
    variables = {**ENVIRONMENT, "STARLING_FUZZ": parser}
    return subprocess.check_output([REPLAY, *files], env=variables, text=True, timeout=HANG_SECONDS)


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data))
        data[at:at + chance.choice([0, 1, 1, 8])] = [chance.choice(b"\0\xff9-,\n")]
    return data[: chance.choice([len(data), chance.randrange(len(data))])]


@pytest.mark.sanitized
@pytest.mark.skipif(not REPLAY.exists(), reason="the test programs are not built")
def test_every_parser_takes_its_seeds_and_survives_damage_to_them(tmp_path):
    chance = random.Random(1)
    for folder in write_seeds(tmp_path):
        seeds = sorted(folder.iterdir())
        assert seeds and verdicts(folder.name, seeds) == "1" * len(seeds), folder.name
        files = [folder / f"damaged-{number}" for number in range(100)]
        for file in files:
            file.write_bytes(damaged(chance.choice(seeds).read_bytes(), chance))
        assert len(verdicts(folder.name, files)) == len(files)
