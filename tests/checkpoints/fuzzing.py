"""Load damaged and hostile checkpoints, with a cap on memory and on the time for each.

    python tests/checkpoints/fuzzing.py COUNT

Most changes are made inside the archive and get fresh checksums, which would otherwise stop them.
"""

import io
import random
import re
import resource
import signal
import struct
import sys
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import fgrad

SAMPLES = [path.read_bytes() for path in sorted((Path(__file__).parent / "fixtures").iterdir())]
NUMBERS = [0, 1, -1, 2**16, 2**31 - 1, 2**32, 10**9, 2**40, 2**62, 2**63, 10**30, 1.5]
WORDS = [
    *(b"[" * 50_000, b"null", b"[]", b"{}", b"()", b"9" * 9000, b'{"tuple": 3}', b"NaN"),
    *(b"'O'", b"'V0'", b"'S0'", b"'<U99999999'", b"'>f8'", b"[('a', 'V0', (2**40,))]", b"'M8[D]'"),
    *(b'"array"', b'"scalar"', b'"dict"', b'"bytes"', b'"BF16"', b'"F8_E4M3"', b'"BOOL"', b"True"),
]


def mutated(rng, data):
    tokens = list(re.finditer(rb"-?\d+|'[^']*'|\"[\w.]*\"", data))
    for _ in range(rng.choice([1, 1, 2, 5])):
        start, kind = rng.randrange(len(data) + 1), rng.randrange(7)
        stop, new = start + rng.choice([0, 1, 8, 100, 10**6]), rng.randbytes(rng.randrange(3))
        if kind == 0:
            new = struct.pack("<Q", int(rng.choice(NUMBERS)) % 2**64)[: rng.choice([2, 4, 8])]
            stop = start + len(new)
        elif kind > 1 and tokens:
            start, stop = rng.choice(tokens).span()
            number = str(rng.choice(NUMBERS)).encode()
            new = rng.choice([number, number, rng.choice(WORDS), rng.choice(tokens)[0]])
        data = data[:start] + new + data[stop:]
    return data


def with_header(rng, data, start, width):
    """Change a header that follows its own length, and correct that length."""
    end = start + width + int.from_bytes(data[start : start + width], "little")
    header = mutated(rng, data[start + width : end])[: 256**width - 1]
    return data[:start] + len(header).to_bytes(width, "little") + header + data[end:]


def hostile(rng):
    data = rng.choice(SAMPLES)
    if rng.random() < 0.3:
        return mutated(rng, data)
    if not data.startswith(b"PK"):
        return with_header(rng, data, 0, 8)
    old, file = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    # Without its manifest, it is another program's file.
    names = old.namelist() if rng.random() < 0.3 else rng.sample(old.namelist()[1:], 2)
    victim = rng.choice([names[0], rng.choice(names)])
    with zipfile.ZipFile(file, "w", rng.choice([0, 0, zipfile.ZIP_DEFLATED])) as new:
        for name in names:
            member = old.read(name)
            if name == victim:
                member = with_header(rng, member, 8, 2) if ".npy" in name else mutated(rng, member)
            new.writestr(name, member)
        if rng.random() < 0.1:
            new.getinfo(victim).file_size = abs(int(rng.choice(NUMBERS))) % 2**63
    return file.getvalue()


def main(count):
    warnings.simplefilter("ignore")
    for sample in SAMPLES:
        fgrad.load(io.BytesIO(sample))
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), -1))
    outcomes = Counter()
    for seed in range(count):
        file = io.BytesIO(hostile(random.Random(seed)))
        print(seed, end="\r", file=sys.stderr)
        signal.setitimer(signal.ITIMER_PROF, 2)  # Seconds of the processor. It ends the process.
        try:
            fgrad.load(file)
            outcomes["opened"] += 1
        except fgrad.CheckpointError:
            outcomes["refused"] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{outcomes['opened']} opened, {outcomes['refused']} refused")


if __name__ == "__main__":
    main(int(sys.argv[1]))
