#!/usr/bin/env bash
# On a machine with a GPU: checks compiled code against NumPy there, and then times the large
# workloads beside jax.jit and torch.compile. Every stage runs, and any that fails fails the whole.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c "import fgrad; print(fgrad.cuda.get_device_name(), 'with CUDA', fgrad.cuda.version())" || exit

status=0
FGRAD_TEST_EFFORT=4 python -m pytest --gpu tests/cuda || status=1
python -m pytest --gpu --jit-on-gpu -k "compiled or awkward or random or ulp or control" \
    --deselect tests/promises/test_compiled_arithmetic.py::test_the_same_bits \
    tests/test_primitives.py tests/test_random_programs.py tests/test_awkward_programs.py \
    tests/promises/test_compiled_arithmetic.py tests/transforms tests/functions/test_functions.py ||
    status=1
for suite in workloads fields; do
    python benchmarks/compare.py fgrad.jit:cuda jax.jit:cuda torch.compile:cuda \
        --size large --suite "benchmarks/$suite.py" || status=1
done
exit $status
