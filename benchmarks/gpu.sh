#!/usr/bin/env bash
# On a machine with a GPU: checks compiled code against NumPy there, and then times the large
# workloads beside jax.jit and torch.compile. Every stage runs, and any that fails fails the whole.
# Arguments name the stages to run; by default, all four.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c "import fgrad; print(fgrad.cuda.get_device_name(), 'with CUDA', fgrad.cuda.version())" || exit

check() { # Several processes, because CuPy compiles a kernel for each ufunc, dtype and rank.
    python -m pytest --gpu -q --tb=short -n auto --maxprocesses 12 "$@"
}

stage() {
    case $1 in
    devices) FGRAD_TEST_EFFORT=4 check tests/cuda -k "not assembles" ;;
    compiled)
        check --jit-on-gpu -k "compiled or awkward or random or control or hazards or routines" \
            --deselect tests/promises/test_compiled_arithmetic.py::test_the_same_bits \
            tests/test_primitives.py tests/test_random_programs.py tests/test_awkward_programs.py \
            tests/promises/test_compiled_arithmetic.py tests/promises/test_unselected_branches.py \
            tests/compiler/test_hazards.py tests/compiler/test_routines.py \
            tests/transforms tests/functions/test_functions.py
        ;;
    workloads | fields)
        python benchmarks/compare.py fgrad.jit:cuda jax.jit:cuda torch.compile:cuda \
            --size large --suite "benchmarks/$1.py"
        ;;
    *)
        echo "There is no stage '$1'. Choose from devices, compiled, workloads and fields." >&2
        return 2
        ;;
    esac
}

[ $# -gt 0 ] || set -- devices compiled workloads fields
status=0
for name in "$@"; do
    stage "$name" || status=1
done
exit $status
