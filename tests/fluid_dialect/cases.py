"""Expressions and short trainings that run on either framework. Python 3.7 must accept this."""

import zlib

import numpy as np

_RANDOM = np.random.RandomState(0)


def _normal(*shape):
    return _RANDOM.randn(*shape).astype("float32")


def _distributions(*shape):
    weights = _RANDOM.uniform(0.2, 1, shape).astype("float32")
    return weights / weights.sum(-1, keepdims=True)


INPUTS = {
    "x": _normal(3, 4),
    "y": _normal(3, 4),
    "v": _normal(4),
    "c": _normal(3),
    "w": _normal(4, 2),
    "t": _normal(2, 3, 4),
    "im": _normal(2, 4, 5, 6),
    "p": _distributions(3, 4),
    "q": _distributions(3, 4),
    "ties": np.array([[1, 1, 0, -2], [2.5, -0.5, 2.5, 6]], "float32"),
    "label": np.array([[1], [3], [1]], "int64"),
    "ids": np.array([2, 0, 1], "int64"),
    "n": np.array([7, -7, 4], "int64"),
}

_UNARY = """exp sin cos tanh atan ceil floor round square reciprocal relu sigmoid logsigmoid
softplus softsign selu leaky_relu elu gelu swish hard_sigmoid hard_swish softmax log_softmax abs
mean reduce_sum reduce_mean reduce_max reduce_min reduce_prod cumsum zeros_like ones_like shape
argmax argmin argsort assign unstack"""
_BINARY = """elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_max
elementwise_min equal not_equal less_than less_equal greater_than greater_equal cos_sim
square_error_cost mse_loss smooth_l1"""

# `L` is `fluid.layers`, and `D` is `fluid.dygraph`.
EXPRESSIONS = [f"L.{name}(x)" for name in _UNARY.split()]
EXPRESSIONS += [f"L.{name}(x, y)" for name in _BINARY.split()]
EXPRESSIONS += [f"L.{name}(p)" for name in ("log", "sqrt", "rsqrt", "asin", "acos")]
EXPRESSIONS += [f"L.{name}(ties)" for name in ("relu", "relu6", "abs", "sign", "brelu")]
EXPRESSIONS += """
x + y; x - 2; 2 - x; x * v; 1 / p; p ** 2; 2 ** x; p ** q; -x; x > y; x <= 0.5; n + 1; n / 2; n % 2
x[1]; x[1, 2]; t[:, 1:, -1]; t[1][:2]; x.astype("float64"); n.astype("float32"); x.astype("int32")
L.elementwise_add(t, c, axis=1, act="relu"); L.elementwise_mul(t, v); L.elementwise_pow(p, q)
L.elementwise_sub(v, x); L.elementwise_max(ties, ties * 1); L.elementwise_floordiv(n, ids + 1)
L.elementwise_mod(n, ids + 2); L.logical_and(x > 0, y > 0); L.logical_not(x > 0)
L.logical_or(x > 0, y > 0); L.logical_xor(x > 0, y > 0); L.reduce_any(x > 1, 1)
L.reduce_all(x > -1, 0); L.reduce_sum(t, [0, 2]); L.reduce_mean(t, -1, True); L.reduce_sum(n)
L.reduce_sum(x, keep_dim=True); L.reduce_max(ties, 1); L.reduce_sum(v, 0); L.sums([x, y, x])
L.scale(x, 2, 1); L.scale(x, 2, 1, False); L.pow(p, 1.5); L.clip(x, -0.5, 0.5)
L.clip(ties, 0.0, 2.5); L.l2_normalize(x, 1); L.cumsum(x, 0, True); L.cumsum(x, 1, True, True)
L.leaky_relu(x, 0.3); L.elu(x, 0.5); L.gelu(x, True); L.softmax(t, axis=1)
L.matmul(x, w); L.matmul(x, y, False, True, 0.5); L.matmul(x, y, True); L.matmul(t, w)
L.matmul(x, v); L.matmul(v, w); L.matmul(v, v); L.mul(t, w, 2); L.mul(x, w)
L.reshape(t, [0, -1]); L.reshape(x, [2, 6], act="tanh"); L.flatten(t, 2); L.flatten(x, 0)
L.transpose(t, [1, 0, 2]); L.squeeze(label, [1]); L.unsqueeze(x, [0, 2]); L.expand(x, [2, 1])
L.reverse(x, [1]); L.pad(x, [1, 0, 0, 2], 0.5); L.concat([x, y]); L.concat([x, y], -1)
L.stack([x, y], 1); L.split(x, 2); L.split(t, [1, -1], 1); L.unstack(t, 1)
L.slice(t, [1, 2], [1, -3], [100, -1]); L.gather(x, ids); L.one_hot(label, 4)
fluid.one_hot(ids, 3); L.argmax(x, 1); L.argsort(x, 0, True); L.topk(x, 2); L.topk(x, 1)
L.fill_constant([2], "int64", 3); L.ones([1, 2], "float64"); L.range(1, 8, 3, "int32")
L.linspace(0, 1, 3, "float32"); L.fill_constant_batch_size_like(x, [-1, 2], "float32", 1.5)
L.cross_entropy(p, label); L.cross_entropy(p, ids); L.cross_entropy(p, q, True)
L.cross_entropy(p, label, ignore_index=1); L.cross_entropy(L.softmax(x * 100), label)
L.softmax_with_cross_entropy(x, label); L.softmax_with_cross_entropy(x * 100, label)
L.softmax_with_cross_entropy(x, q, True); L.softmax_with_cross_entropy(x, label, ignore_index=3)
L.sigmoid_cross_entropy_with_logits(x, q); L.smooth_l1(x, y, q, q, 2.0)
L.sigmoid_cross_entropy_with_logits(x, q, normalize=True); L.huber_loss(x[:, :1], y[:, :1], 0.7)
L.log_loss(p[:, :1], q[:, :1]); L.kldiv_loss(x, q); L.kldiv_loss(x, q, "batchmean")
L.label_smooth(p); L.accuracy(x, label); L.accuracy(x, label, 3)
L.pool2d(im, 2, "max", 2); L.pool2d(im, 3, "avg", 2, 1); L.pool2d(im, global_pooling=True)
L.pool2d(im, 3, "avg", 2, 1, exclusive=False); L.pool2d(im, [2, 3], "max", 2, ceil_mode=True)
L.pool2d(im, 2, "avg", 2, ceil_mode=True); L.pool2d(im, 3, "max", 2, "SAME")
L.pool2d(im, 2, "avg", 2, [1, 0, 0, 1]); L.pool2d(im, 2, "max", 2, data_format="NHWC")
L.adaptive_pool2d(im, [2, 4], "avg"); L.adaptive_pool2d(im, 2)
L.fc(x, 2, 1, A(4, 2), A(2), "tanh"); L.fc(t, 2, 1, A(12, 2), False); L.fc(t, 2, 2, A(4, 2), A(2))
L.fc([x, y], 2, 1, [A(4, 2), A(4, 2)], A(2)); L.conv2d(im, 2, 3, param_attr=A(2, 4, 3, 3))
L.conv2d(im, 2, 3, 2, 1, groups=2, param_attr=A(2, 2, 3, 3), bias_attr=A(2), act="relu")
L.conv2d(im, 2, [2, 3], 2, "SAME", param_attr=A(2, 4, 2, 3))
L.conv2d(im, 2, 2, 1, [1, 0, 2, 1], 2, param_attr=A(2, 4, 2, 2))
L.conv2d(im, 2, 3, param_attr=A(2, 6, 3, 3), bias_attr=A(2), data_format="NHWC")
L.conv2d_transpose(im, 2, None, 3, 1, 2, param_attr=A(4, 2, 3, 3), bias_attr=A(2))
L.conv2d_transpose(im, 1, [10, 12], 3, 1, 2, param_attr=A(4, 1, 3, 3))
L.batch_norm(im, "relu", param_attr=A(4), bias_attr=A(4)); L.batch_norm(x, is_test=True)
L.batch_norm(x); L.batch_norm(im, data_layout="NHWC"); L.layer_norm(t, param_attr=A(12))
L.layer_norm(t, False, True, 2, bias_attr=A(4)); L.dropout(x, 0.0); L.dropout(x, 1.0)
L.embedding(label, [4, 2], param_attr=A(4, 2)); fluid.embedding(label, [4, 2], param_attr=A(4, 2))
L.embedding(label, [4, 2], padding_idx=-1, param_attr=A(4, 2))
D.Linear(4, 2, A(4, 2), A(2), "softmax")(t); D.Pool2D(2, "avg", 1)(im); D.BatchNorm(4)(im)
D.Conv2D(4, 2, 3, padding=1, param_attr=A(2, 4, 3, 3))(im); D.LayerNorm([3, 4])(t)
D.Conv2DTranspose(4, 1, 2, stride=2, param_attr=A(4, 1, 2, 2))(im)
D.Embedding([4, 2], padding_idx=0, param_attr=A(4, 2))(ids)
""".replace("\n", "; ").strip("; ").split("; ")  # fmt: skip

# Fluid's gradient of these is absent, wrong or a crash, so only their values are compared.
WITHOUT_GRADIENTS = ("topk", "argsort", "L.stack", "keep_dim=True", "ignore_index=3", "is_test")

# Each fails in both frameworks, in both modes.
MISTAKES = """
L.elementwise_add(x, w); L.elementwise_add(t, v, axis=1); L.elementwise_add(c, n); n * 0.5
L.matmul(x, y); L.mul(x, y); L.reshape(x, [5, 2]); L.reshape(x, [-1, -1]); L.concat([x, w])
L.transpose(x, [0, 0]); L.squeeze(x, [1]); L.split(x, 3); L.split(x, [1, 2]); L.reduce_sum(x, 2)
L.sums([x, w]); L.topk(x, 5); L.one_hot(label, 3); L.cross_entropy(p, label + 1)
L.cross_entropy(p, label - 2); L.cross_entropy(w, label); L.cross_entropy(p, q)
L.embedding(label, [3, 2]); L.embedding(label - 2, [4, 2]); L.embedding(ids, [4, 2])
L.pool2d(im, 9); L.pool2d(im, 2, "sum"); L.pool2d(im); L.pool2d(x, 2); L.conv2d(im, 2, 9)
L.conv2d(im, 3, 3, groups=2); L.conv2d(im, 2, 3, padding="FULL"); L.fc(label, 2)
L.fc(x, 2, act="nothing"); L.fc(x, 2, param_attr=3); L.dropout(x, 1.5); L.relu(np.ones(2))
L.clip(x, 1.0, 0.0); D.Linear(3, 2)(x); D.Conv2D(3, 2, 3)(im); D.LayerNorm(3)(x)
""".replace("\n", "; ").strip("; ").split("; ")  # fmt: skip

# `O` is `fluid.optimizer`, and `K` holds `parameter_list` in dygraph mode.
OPTIMIZERS = """
O.SGD(0.1, **K); O.Momentum(0.1, 0.9, **K); O.Momentum(0.1, 0.9, use_nesterov=True, **K)
O.Adam(0.1, **K); O.Adam(0.1, 0.8, 0.9, 0.1, **K)
O.Adagrad(0.1, 0.1, initial_accumulator_value=0.2, **K); O.RMSProp(0.1, epsilon=0.1, **K)
O.RMSProp(L.exponential_decay(0.05, 2, 0.5), 0.9, 1e-3, 0.5, True, **K)
O.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.5), **K)
O.SGD(0.1, grad_clip=fluid.clip.GradientClipByValue(0.1, -0.2), **K)
O.SGD(0.1, grad_clip=fluid.clip.GradientClipByNorm(0.2), **K)
O.SGD(0.1, grad_clip=fluid.clip.GradientClipByGlobalNorm(0.3), **K)
O.SGD(L.exponential_decay(0.1, 2, 0.5, True), **K); O.SGD(L.natural_exp_decay(0.1, 2, 0.5), **K)
O.SGD(L.inverse_time_decay(0.1, 2, 0.5), **K); O.SGD(L.polynomial_decay(0.1, 3, 0.01, 2.0), **K)
O.SGD(L.polynomial_decay(0.1, 2, 0.01, cycle=True), **K); O.SGD(L.cosine_decay(0.1, 2, 3), **K)
O.SGD(L.piecewise_decay([1, 3], [0.1, 0.05, 0.2]), **K); O.SGD(L.noam_decay(16, 3), **K)
O.SGD(L.linear_lr_warmup(0.05, 3, 0.0, 0.1), **K)
O.SGD(L.linear_lr_warmup(L.exponential_decay(0.1, 1, 0.5), 3, 0.0, 0.1), **K)
""".replace("\n", "; ").strip("; ").split("; ")  # fmt: skip


def pattern(*shape):
    """Fixed values with no symmetry."""
    return np.sin(1 + 2.3 * np.arange(np.prod(shape, dtype=int))).reshape(shape).astype("float32")


def _names(fluid, **more):
    def attr(*shape):
        return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(pattern(*shape)))

    modules = {"L": fluid.layers, "D": fluid.dygraph, "O": fluid.optimizer}
    return dict(modules, fluid=fluid, np=np, A=attr, **more)


def _summary(value):
    """The dtype, the shape, and three weighted sums that stand for the values."""
    value = np.asarray(value)
    sums = pattern(3, value.size) @ value.ravel().astype("float64")
    return [value.dtype.name, list(value.shape), [float(f"{each:.7g}") for each in sums]]


def _evaluate(fluid, text, make_input, takes_gradients):
    """The inputs that `text` uses, its results, and a loss if it has one."""
    used = [name for name in INPUTS if name in compile(text, "<case>", "eval").co_names]
    inputs = {name: make_input(name) for name in used}
    # A label gets a gradient from few of Fluid's operators.
    wanted = [x for name, x in inputs.items() if "FP" in str(x.dtype) and name not in "yq"]
    for each in wanted:
        each.stop_gradient = False
    results = eval(text, _names(fluid, **inputs))
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    takes_gradients = takes_gradients and not any(part in text for part in WITHOUT_GRADIENTS)
    if not takes_gradients or not wanted or "FP" not in str(results[0].dtype):
        return used, results, [], None
    return used, results, wanted, fluid.layers.reduce_sum(fluid.layers.sin(results[0] + 0.5))


def in_dygraph(fluid, text, takes_gradients=True):
    """Summaries of the results, and then of the gradients."""
    with fluid.dygraph.guard():
        make_input = lambda name: fluid.dygraph.to_variable(INPUTS[name])
        _, results, wanted, loss = _evaluate(fluid, text, make_input, takes_gradients)
        values = [each.numpy() for each in results]
        if wanted:
            loss.backward()
        return _summaries(values, [each.gradient() for each in wanted])


def in_program(fluid, text, takes_gradients=True):
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():

        def make_input(name):
            # Every other case has a batch of unknown length.
            shape, is_batch = INPUTS[name].shape, zlib.crc32(text.encode()) % 2
            is_batch = is_batch and INPUTS[name].ndim > 1 and name != "w" and "unstack" not in text
            return fluid.data(name, (-1,) + shape[1:] if is_batch else shape, INPUTS[name].dtype)

        used, results, wanted, loss = _evaluate(fluid, text, make_input, takes_gradients)
        slopes = [x for x in fluid.gradients(loss, wanted) if x is not None] if wanted else []
    (values,) = _runs(fluid, main, startup, used, results + slopes, 1)
    return _summaries(values[: len(results)], values[len(results) :])


def _runs(fluid, main, startup, fed, fetched, count):
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.scope_guard(fluid.Scope()):
        executor.run(startup)
        return [executor.run(main, {x: INPUTS[x] for x in fed}, fetched) for _ in range(count)]


def _summaries(values, slopes):
    return [_summary(x) for x in values + [x for x in slopes if x is not None and x.any()]]


def _model(fluid):
    initial = fluid.initializer.NumpyArrayInitializer
    decay = fluid.regularizer.L1Decay(0.05)
    bias = fluid.ParamAttr(initializer=initial(pattern(4)), learning_rate=0.5, regularizer=decay)
    return fluid.dygraph.Linear(4, 4, fluid.ParamAttr(initializer=initial(pattern(4, 4))), bias)


def train_in_dygraph(fluid, text):
    """The loss at each of six steps."""
    losses = []
    with fluid.dygraph.guard():
        model = _model(fluid)
        optimizer = eval(text, _names(fluid, K={"parameter_list": model.parameters()}))
        x, y = (fluid.dygraph.to_variable(INPUTS[name]) for name in "xy")
        for _ in range(6):
            loss = fluid.layers.mse_loss(model(x), y)
            loss.backward()
            optimizer.minimize(loss)
            model.clear_gradients()
            losses.append(float(f"{loss.numpy()[0]:.7g}"))
    return losses


def train_in_program(fluid, text):
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        x, y = (fluid.data(name, [None, 4]) for name in "xy")
        loss = fluid.layers.mse_loss(_model(fluid)(x), y)
        eval(text, _names(fluid, K={})).minimize(loss)
    return [float(f"{value[0]:.7g}") for (value,) in _runs(fluid, main, startup, "xy", [loss], 6)]
