"""The GPU's kernels give NumPy's answers, and NVIDIA's assembler accepts them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, seed

import fgrad
import fgrad.numpy as fnp
from fgrad.compiler import simplified
from fgrad.compiler.cuda import ptx
from fgrad.compiler.cuda.program import write_program
from fgrad.core.numpy_target import numpy_function
from gpus import IS_THOROUGH, on_gpu
from judges import assert_close, assert_same, assert_within, examples
from primitive_cases import EVERY_DTYPE, Sampler, all_cases, special_values
from random_programs import programs

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import fields
import libraries
import workloads

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WORKLOADS = workloads.WORKLOADS | fields.WORKLOADS
# The others take the emulator seconds each.
QUICK_WHEN_LARGE = {"rosenbrock", "mlp_adam", "pair_forces", "heat_adjoint", "page_rank"}
PTXAS = shutil.which("ptxas") or next(
    (found for path in sys.path for found in Path(path).glob("nvidia/*/bin/ptxas")), None
)
compile_to_ptx = ptx.compile_text  # The emulator replaces it.


def workload(name, size):
    build, sizes = WORKLOADS[name]
    return build(libraries.load_fgrad(), np.random.default_rng(0), *sizes[size])


def ptx_of(function, *args):
    code = write_program(simplified(fgrad.make_ir(function)(*args)))
    return compile_to_ptx(code.text, "sm_90").decode()


def assemble(text, folder):
    if PTXAS is None:
        pytest.skip("ptxas is not installed")
    (folder / "kernels.ptx").write_text(text)
    level = "-O3" if IS_THOROUGH else "-O0"
    command = [PTXAS, "-arch=sm_90", level, "--warning-as-error", "kernels.ptx"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def compiled(function, *args):
    results = fgrad.jit(function)(*on_gpu(args))
    assert {x.device for x in fgrad.tree.leaves(results)} == {"cuda:0"}
    return results


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_assembles(name, size, tmp_path):
    function, args = workload(name, size)
    assemble(ptx_of(function, *args), tmp_path)


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_matches_numpy(gpu, name, size):
    if size == "large" and name not in QUICK_WHEN_LARGE and not IS_THOROUGH:
        pytest.skip("set FGRAD_TEST_EFFORT")
    function, args = workload(name, size)
    expected = numpy_function(fgrad.make_ir(function)(*args))(*fgrad.tree.leaves(args))
    for found, wanted in zip(fgrad.tree.leaves(compiled(function, *args)), expected, strict=True):
        error = (2e-4 if wanted.dtype == np.float32 else 1e-9) * abs(wanted).max()
        assert_within(found, wanted, error, name)


def test_random_programs_match_numpy(gpu):
    @seed(0)
    @examples(30)
    @given(program=programs())
    def check(program):
        scope = {}
        exec(program.source, scope)
        results = fgrad.jit(scope["program"])(*on_gpu(scope["arguments"]))
        for found, wanted in zip(results, program.outputs, strict=True):
            if wanted.error:
                assert_within(found, wanted.array, wanted.error, wanted.name)
            else:
                assert_same(found, wanted.array, wanted.name, signed_zeros=wanted.signed_zeros)

    check()


@pytest.mark.parametrize(
    "shape", [(70_001, 1, 1), (3, 5, 9001), (9001, 5, 3), (33, 257, 7), (1025, 6, 129)], ids=str
)
def test_reductions_take_each_element_once(gpu, shape):
    """Integers, so that a missed or repeated term cannot hide in rounding."""

    def f(x):
        y = 3 * x + 1
        sums = [y.sum(axes) for axes in (None, 0, 1, 2, (0, 2), (1, 2))]
        return [y, *sums, y.max(0), y.argmin(2), (y > 0).any((0, 1)), y.T.astype(np.int8).min(0)]

    x = np.random.default_rng(0).integers(-(10**9), 10**9, shape)
    for found, wanted in zip(compiled(f, x), f(x), strict=True):
        assert_same(found, wanted)


def test_sums_are_accurate_and_the_same_on_every_run(gpu):
    x = np.random.default_rng(0).uniform(1, 2, (4, 100_000)).astype(np.float32)
    f = lambda x: [x.sum(), x.sum(1), x[0] @ x[1], x @ x.T]
    assert "atom" not in ptx_of(f, x)
    for found, exact in zip(compiled(f, x), f(x.astype(float))):
        assert np.max(abs(np.asarray(found) / exact - 1)) < 1e-6


def scatters(x, index, updates):
    modes = ["set", "add", "multiply", "min", "max"]
    return [getattr(fnp.asarray(x).at[index], mode)(updates) for mode in modes]


@pytest.mark.parametrize("count", [9, 700])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float32"])
def test_scatters_with_repeated_indices(gpu, dtype, count):
    rng = np.random.default_rng(0)
    x, updates = (rng.choice([0, 1, 1, 1, 2], (n, 5)).astype(dtype) for n in (41, count))
    args = x, rng.integers(-41, 41, count), updates
    for found, wanted in zip(compiled(scatters, *args), scatters(*args)):
        assert_same(found, wanted)


def test_only_updates_that_can_collide_are_atomic():
    x, index = np.ones((900, 900)), np.arange(900)
    assert "atom" in ptx_of(lambda x, i: x.at[i].add(x), x, index).replace("atom.cas", "")
    assert "atom" not in ptx_of(lambda x: x.at[::3, 1::2].add(x[:300, :450]), x)


@pytest.mark.parametrize("shape", [(2,), (300, 2), (7, 600), (600, 7)], ids=str)
def test_running_totals(gpu, shape):
    f = lambda x: [np.cumsum(x, 0), np.cumsum(x, -1), np.maximum.accumulate(x, 0)]
    x = np.random.default_rng(0).integers(-99, 99, shape)
    for found, wanted in zip(compiled(f, x), f(x)):
        assert_same(found, wanted)


def test_neighbouring_threads_read_neighbouring_elements():
    def first_grid(function):
        loops = write_program(simplified(fgrad.make_ir(function)(np.ones((4096, 512))))).loops
        return loops.body[0]

    along, across = first_grid(lambda x: x.sum(1)), first_grid(lambda x: x.sum(0))
    assert along.lanes_are_adjacent and along.lanes >= 32
    assert repr(along.stores[0].value) == "x0[512*i0 + i1]"
    assert not across.lanes_are_adjacent and across.lanes <= 256 // 32
    assert repr(across.stores[0].value) == "x0[i0 + 512*i1]"
    assert repr(first_grid(lambda x: -x).stores[0].value) == "negative(x0[i0])"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementwise_arithmetic_is_rounded_as_numpy_rounds_it(dtype):
    x = np.ones(5000, dtype)
    text = ptx_of(lambda a, b, c: np.sqrt(a * b + c) / (a * c - b), x, x, x)
    used = set(re.findall(r"^\s*(\w+)((?:\.\w+)*)\.f(?:32|64)\s", text, re.MULTILINE))
    assert used == {(name, ".rn") for name in ("add", "sub", "mul", "div", "sqrt")}


RARE = [np.sin, np.cos, np.sinh, np.cosh, np.power, np.hypot, np.arctan2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_is_within_four_ulp_for_rare_arguments(gpu, dtype):
    rng, edges = np.random.default_rng(0), special_values(dtype)
    anything = lambda: np.frombuffer(rng.bytes(4000 * np.dtype(dtype).itemsize), dtype)
    large = rng.uniform(-1, 1, 4000) * np.log(np.finfo(dtype).max) * 1.01
    bases = rng.uniform(0.5, 2, 4000).astype(dtype)
    pairs = [
        [x.ravel() for x in np.meshgrid(edges, edges)],
        (anything(), anything()),
        (anything(), rng.uniform(-1, 1, 4000)),
        (large, np.rint(large / 7)),
        (bases, large / np.log(bases)),
        (np.array([6381956970095103 * 2.0**797]), np.ones(1)),  # The nearest to a quarter turn.
    ]
    x, y = (np.concatenate(column).astype(dtype) for column in zip(*pairs))
    every = lambda x, y: [f(*(x, y)[: f.nin]) for f in RARE]
    exact = every(x.astype(np.longdouble), y.astype(np.longdouble))
    for f, found, wanted in zip(RARE, compiled(every, x, y), exact):
        found, wanted = np.asarray(found), wanted.astype(dtype)
        assert_same(found, wanted, f.__name__, ulp=4, operands=[x, y])


def test_every_dtype_and_kind_of_statement_assembles(tmp_path):
    def f(arrays, index, a):
        moved = [(x[index], np.where(index > 0, x, x[::-1]), x + x, x.max()) for x in arrays]
        updated = [scatters(x, index, x) for x in arrays]
        math = [f(*[x] * f.nin) for f in RARE for x in (a, a.astype(np.float32))]
        solved = np.linalg.solve(a, a), np.linalg.cholesky(a.astype(np.float32))
        looped = fgrad.while_loop(lambda x: x[index[0], 0] < 9, lambda x: x @ x, a)
        return moved, updated, math, solved, looped, index // index[::-1]

    arrays = [np.ones(99, dtype) for dtype in EVERY_DTYPE]
    assemble(ptx_of(f, arrays, np.arange(99), np.eye(5)), tmp_path)


@pytest.mark.skipif(not IS_THOROUGH, reason="set FGRAD_TEST_EFFORT")
@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_every_primitive_assembles_to_exact_instructions(case, tmp_path):
    """The emulator starts from LLVM's IR, so it cannot see what the NVPTX target makes of that."""
    calls = [case.operands[0](Sampler(np.random.default_rng(0), dtype)) for dtype in case.dtypes]
    text = ptx_of(lambda calls: [case.function(*call) for call in calls], calls)
    assert not re.findall(r"\.(?:approx|ftz|full|extern)\b", text)
    assemble(text, tmp_path)


@pytest.mark.parametrize("size", [3, 20])
def test_factorizations(gpu, size):
    def f(a, b):
        factor = np.linalg.cholesky(a)
        return np.linalg.solve(a, b).sum() + np.linalg.slogdet(a)[1].sum() + (factor**3).sum()

    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 300 if size == 3 else 2, size, size))
    a = a @ a.mT + np.eye(size)
    both = fgrad.value_and_grad(f, (0, 1))
    assert_close(compiled(both, a, b), both(a, b))
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        compiled(np.linalg.cholesky, -a)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        compiled(np.linalg.solve, 0 * a, b)
