"""Expressions that must mean the same in PyTorch and in the dialect.

In them x and y are 3x4, p is 3x4 in (0, 1), v has 4 elements, s is a scalar, a is a positive
definite matrix, c is 2x3x4, z is complex and image is 2x4x6x5. All of those require grad. i and j
are 3x4 integers, m is a mask, and k holds three indices. seeded(module) gives it fixed weights.
"""

# ruff: noqa: E501
import ast

UNARY = """exp exp2 expm1 sin cos tan sinh cosh tanh sinc deg2rad rad2deg reciprocal angle asin
    arcsin acos arccos atan arctan asinh arcsinh atanh arctanh log log2 log10 log1p sqrt rsqrt abs
    absolute neg negative positive sgn sign signbit square floor ceil fix trunc frac round isnan
    isinf isfinite isposinf isneginf isreal conj conj_physical logical_not sigmoid relu erf erfc
    erfinv lgamma digamma i0 logit nan_to_num clone detach sum prod nansum mean nanmean amax amin
    any all count_nonzero argmax argmin std var std_mean var_mean max min aminmax argsort sort
    median norm diff cov corrcoef flatten squeeze t diagonal ravel adjoint unbind atleast_1d
    atleast_2d atleast_3d fliplr flipud diag diagflat tril triu diag_embed rot90 trace nonzero
    argwhere real numel is_complex is_floating_point zeros_like ones_like pinverse trapezoid trapz"""
BINARY = """add sub subtract mul multiply div divide true_divide atan2 arctan2 hypot logaddexp
    logaddexp2 copysign remainder fmod maximum minimum fmax fmin max min eq ne
    not_equal lt less le less_equal gt greater ge greater_equal logical_and logical_or logical_xor
    pow xlogy isclose allclose equal dist cdist inner kron complex polar broadcast_tensors
    clamp_min clamp_max block_diag"""
ON_INTEGERS = """add sub mul div floor_divide remainder fmod gcd lcm heaviside bitwise_and bitwise_or
    bitwise_xor bitwise_left_shift bitwise_right_shift maximum pow isin"""
OF_MATRICES = """inv det slogdet svdvals eigvalsh cholesky pinv matrix_rank cond norm matrix_norm
    vector_norm matrix_exp diagonal"""
SPECIAL = "erfcx gammaln psi entr ndtr ndtri log_ndtr i0e i1 i1e expit logit expm1"
FOURIER = """fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn fftshift
    ifftshift"""
ACTIVATIONS = """relu relu6 selu silu mish hardsigmoid hardswish logsigmoid softsign tanhshrink elu
    celu leaky_relu hardtanh softplus gelu glu sigmoid tanh normalize"""
LOSSES = """mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits kl_div
    cross_entropy cosine_similarity pairwise_distance"""

OTHERS = """
x + y, x - v, 2 * x, x / s, 1 / p, -x, abs(x), x.detach() // 0.3, x % p, 3 - x, +x
x**2, p**0.5, p**1.7, 2**x, p**y, x**3, p**-1, p**-2, i**2, i**2.0, i**0.5
x < y, x >= 0, x == x, i != j, ~m, m & (x > 0), m | (x > 0), m ^ m, i << 1, i >> 1, 2 in i
i / j, i // j, i % j, i * 1.5, i + m, m * 2, m * 2.5, m + m, i * x, i.int() * j, x.double() + y
x * s.double(), i * s.double(), i.int() * torch.tensor(2), i.byte() + j.char(), i.byte() * 2
x.half() * i, x.half() + y, x * 1j, x.double() * 1j, i * 1j, z * x, z * z, z.abs(), z.real, z.imag
torch.exp(i), i.sqrt(), i.sigmoid(), i.sum(), i.int().sum(), m.sum(), i.byte().sum(0), i.abs(), i.round()
x * np.float64(2), x * np.int64(2), i * np.float32(2), np.float64(2) * x
torch.result_type(i, 1.5), torch.promote_types(torch.int64, torch.half), torch.finfo().eps, torch.iinfo(torch.int8).max
x @ y.T, x @ v, v @ v, c @ y.mT, torch.mm(x, y.t()), x.mv(v), v.dot(v), v.vdot(v), torch.bmm(c, c.mT), x.matmul(v)
torch.addmm(a, x, y.T, beta=0.5, alpha=2), torch.addmv(a[0], x, v), torch.baddbmm(a, c, c.mT), torch.outer(v, v), v.ger(v)
torch.einsum("ij,bij->bi", x, c), torch.einsum("ii", [a]), torch.tensordot(c, x), torch.tensordot(c, x, dims=([1], [0]))
torch.cross(x, y, dim=0), torch.linalg.cross(a, a.flip(0)), torch.linalg.vecdot(x, y), torch.linalg.matmul(a, x)
torch.add(x, y, alpha=3), x.sub(1, alpha=2), torch.div(x, p, rounding_mode="floor"), torch.div(-i, j, rounding_mode="trunc")
x.addcmul(y, p, value=2), x.addcdiv(y, p), x.lerp(y, 0.3), x.lerp(y, p), (x * 10).round(decimals=1), i.bitwise_not()
x.clamp(-0.5, 0.5), x.clamp(min=0), x.clip(max=p), i.clamp(2, 3), i.clamp(max=2.5), torch.acosh(p + 1), torch.arccosh(p + 1)
x.nextafter(y).detach(), torch.igamma(p.detach(), p), torch.igammac(p.detach(), p), torch.polygamma(1, p), p.logit(0.2)
torch.where(m, x, y), torch.where(m, x, 0), torch.where(m, 1.0, 0.0), torch.where(m), x.where(m, y), x.masked_fill(m, -1)
x.sum(1), x.sum((0, 1)), x.sum(dim=[0], keepdim=True), x.sum(axis=1, keepdims=True), x.sum(dtype=torch.double), s.sum(0)
c.mean((1, 2)), i.mean(dtype=torch.float), x.prod(1), c.amax((0, 2)), m.any(1), m.all(dim=0, keepdim=True), x.argmax(1, True)
x.max(1), x.min(dim=0, keepdim=True), x.max(1).indices, x.round().max(1), x.round().max(), x.aminmax(dim=1)[0].detach()
x.std(1), x.var(0, unbiased=False), x.std(False), x.var(dim=1, correction=2, keepdim=True), torch.var_mean(x, 1)
x.cumsum(1), x.cumprod(0), i.int().cumsum(0), x.logsumexp(1), torch.logsumexp(c, axis=(0, 1)), x.softmax(0), x.log_softmax(-1)
x.sort(0, True), i.sort(descending=True, stable=True), x.argsort(descending=True), x.topk(2), x.topk(1, 0, largest=False)
x.kthvalue(2), x.median(1), x.median(0, keepdim=True), x.quantile(0.3), x.quantile(torch.tensor([0.1, 0.5]), dim=1)
x.norm(1), x.norm(2, dim=1, keepdim=True), c.norm(p=3, dim=(1, 2)), x.norm(float("inf")), x.norm("nuc"), (x * 0).norm()
x.view(-1), x.view(2, 6), x.reshape((4, 3)), x.view_as(y.T), x.reshape_as(y.T), torch.reshape(x, shape=[6, 2]), x.view(size=(12,))
c.flatten(1), c.flatten(0, 1), s.flatten(), x.unflatten(1, (2, -1)), x[None].squeeze(0), x.unsqueeze(-1), c.permute(2, 0, 1)
c.transpose(0, -1), c.swapaxes(0, 1), c.swapdims(1, 2), c.movedim(0, 2), c.moveaxis(2, 0), torch.permute(c, (1, 0, 2)), z.mH, z.H
v.expand(2, -1), v.expand_as(x), v.broadcast_to((2, 4)), v.repeat(2, 3), v.tile((2,)), x.unfold(1, 2, 1), c.diagonal(1, 1, 2)
x.repeat_interleave(2), x.repeat_interleave(2, dim=0), x.repeat_interleave(k, 0), x.flip(0, 1), torch.flip(x, [1]), x.roll(1, 1), x.roll(5)
x.select(1, 2), x.narrow(1, -3, 2), x.split(3, 1), x.split([1, 2]), x.split(split_size=2), x.chunk(3, -1), x.tensor_split(3, 1), x.tensor_split([1], 0)
torch.cat([x, y], 1), torch.concat((x, i)), torch.concatenate([torch.tensor([]), x]), torch.stack([x, y], -1), torch.cat([x, y], axis=1)
torch.hstack([x, y]), torch.vstack([x, v]), torch.dstack([x, y]), torch.column_stack([v, v]), torch.diag(v, 1), x.triu(diagonal=1)
torch.meshgrid(v, x[:, 0], indexing="ij"), torch.meshgrid([v, v[:2]], indexing="xy"), torch.cartesian_prod(v, v[:2])
x[1], x[:, 1:3], x[..., None], x[k], x[k, k], x[m], x[[0, 2]], x[:, k], x[k[0]], x[k[0] : k[1] + 2], c[0, :, k], c[k[1], ..., k], c[1, m], c[None, 0, :, [1, 2]], image[[0, 1], 1, :, [2, 3]], list(x), reversed(x)
x.gather(1, i % 4), x.gather(0, k[None]), x.index_select(1, k), x.take(i), x.take_along_dim(i % 4, 1), x.masked_select(m), x.masked_select(v > 0)
x.scatter(1, k[:, None], y[:, :1]), x.scatter(1, k[:, None], y.detach()), x.scatter(1, k[:, None], 7.0), x.scatter(1, k[:, None], value=1), x.scatter_add(1, i % 4, y), x.scatter_reduce(1, i % 4, y, "amax")
x.index_add(0, k, y, alpha=2), x.index_copy(0, k[:2], y[:2]), x.index_fill(1, k, 3), m.nonzero(as_tuple=True), k.bincount(), k.bincount(p[:, 0].detach(), 5)
i.unique(), torch.unique(i, return_inverse=True, return_counts=True), torch.searchsorted(v.sort()[0], x), torch.bucketize(x, v.sort()[0], right=True)
torch.view_as_real(z), torch.view_as_complex(x[:, :2].contiguous()), torch.imag(z), z.conj() * x, z.angle(), z.exp(), z.sum()
x.clone().add_(y).mul_(2).relu_(), x.clone().clamp_(0, 1), x.clone().masked_fill_(m, 0), x.clone().pow_(2), x.clone().zero_(), x.clone().fill_(2)
torch.zeros(3, 4).scatter_(1, k[:, None], 1), torch.zeros(3, 4).copy_(v), a.clone().fill_diagonal_(0), i.clone().unsqueeze_(0), i.clone().t_()
x.long(), x.bool(), i.float(), x.to(torch.double), x.to(i), x.to("cpu", torch.half), x.type(torch.IntTensor), x.type_as(i), i.type(), x.type("torch.DoubleTensor")
torch.tensor([[1, 2.5]]), torch.tensor([s, s]), torch.tensor([v[:1], v[1:2]]), torch.tensor([np.float64(1), 2.0]), torch.tensor([]), torch.tensor(range(3)), torch.tensor([True, 2]), torch.tensor(1j)
torch.as_tensor([1.5]), torch.as_tensor(np.ones(2), dtype=torch.float), torch.asarray(k), torch.from_numpy(np.arange(3)), torch.Tensor(2, 3).shape, torch.Tensor(), torch.LongTensor([1.5])
torch.zeros((2, 3), dtype=torch.long), torch.ones(size=(2,)), torch.ones(()), torch.full((2,), 7), torch.full([2], True), torch.full_like(x, 2), torch.empty(0, 2), torch.empty_like(i).shape
torch.arange(4), torch.arange(1, 2, 0.25), torch.arange(end=3, dtype=torch.float), torch.arange(k[0]), torch.linspace(0, 1, steps=5), torch.logspace(0, 2, 3), torch.eye(2, 3)
x.new_zeros(2), i.new_ones((1, 2)), x.new_full((2,), 3), i.new_tensor([1.0]), x.new([1, 2]), torch.tril_indices(3, 3), torch.triu_indices(2, 3, 1)
[u.is_contiguous() for u in (x, x.T, x[1:], x[:, 1:], x[::2], c[0, 1:], c[..., 0], x[None].view(-1), v.expand(2, 4))], x.shape[1:], (2,) + x.shape, x.shape + (2,), x.size(-1), x.shape.numel(), x.dim(), x.element_size(), x.nbytes, len(x), f"{s:.2f} {k[0]}", torch.is_tensor(x), torch.broadcast_shapes((2, 1), (3,))
torch.linalg.solve(a, x), torch.linalg.solve(a, x[:, 0]), torch.linalg.solve(a.expand(2, 3, 3), c[..., 0]), torch.linalg.lstsq(x.T, y.T).solution
torch.linalg.solve_triangular(a, x, upper=False), torch.linalg.solve_triangular(a, x.T, upper=True, left=False), x.cholesky_solve(torch.linalg.cholesky(a))
torch.linalg.svd(x, full_matrices=False).S, torch.linalg.eigh(a).eigenvectors.abs(), torch.linalg.qr(x.T).R.abs(), torch.linalg.eigvals(a).sum(), torch.linalg.eig(a).eigenvalues.prod()
a.inverse(), a.det(), a.logdet(), a.slogdet(), a.cholesky(), a.matrix_power(3), torch.matrix_exp(x[:, :3]), torch.linalg.multi_dot([a, x, v])
torch.linalg.norm(x, 1), torch.linalg.norm(x, dim=1), torch.linalg.vector_norm(c, 1, (0, 1)), torch.linalg.matrix_norm(c, 2)
torch.fft.fft(x, 6, 0, "ortho"), torch.fft.irfft(z, n=7), torch.fft.fftn(c, s=(2, 2)), torch.fft.fftfreq(5), torch.fft.rfftfreq(4, 0.5)
torch.special.xlog1py(x, p), torch.special.multigammaln(p + 2, 2), torch.special.zeta(p.detach() + 1, p), torch.special.logsumexp(x, 0)
F.leaky_relu(x, 0.2), F.elu(x, alpha=2), F.relu(x.clone(), True), F.hardtanh(x, 0, 0.5), F.threshold(x, 0.1, 5), F.softplus(x, 2, 1), F.gelu(x, approximate="tanh")
F.softmax(x, 1), F.softmin(x, dim=0), F.log_softmax(x, dim=1), F.prelu(x, v), F.dropout(x, 0.5, False), F.dropout2d(image, 0.0), F.one_hot(k), F.one_hot(i, 7)
F.linear(x, y, a[0]), F.linear(c, y), F.bilinear(x, a, c.mT), F.embedding(k, x), F.embedding(k, x, padding_idx=2)
F.layer_norm(c, (4,), v, v), F.layer_norm(c, [3, 4]), F.rms_norm(x, (4,), v), F.group_norm(image, 2, v), F.instance_norm(image, bias=v), F.batch_norm(image, None, None, v, training=True)
F.cross_entropy(x, k), F.cross_entropy(x, k, v.detach().abs(), ignore_index=0, reduction="none", label_smoothing=0.1), F.nll_loss(x, k), F.binary_cross_entropy(p, m.float(), reduction="sum")
F.conv2d(image, image[:, :, :3, :3], v[:2], padding=1), F.conv2d(image, image[:, :2, :2, :2], stride=[2, 1], groups=2), F.conv1d(c, c[..., :3], padding="same"), F.conv3d(image[None], image[None, :, :2, :2, :2])
F.conv_transpose2d(image[:, :2], image[:, :, :3, :3], v, 2, 1, 1), F.conv_transpose1d(c[:, :2], c), F.max_pool2d(image, 2), F.max_pool1d(c, 3, 2, 1), F.avg_pool2d(image, (2, 3), ceil_mode=True)
F.adaptive_avg_pool2d(image, 1), F.adaptive_max_pool2d(image, (4, None)), F.adaptive_avg_pool1d(c, 3), F.pixel_shuffle(image, 2), F.avg_pool3d(image, 2)
F.pad(x, (1, 2)), F.pad(x, (1, -1, 0, 2), value=3), F.pad(c, (2, 1), "reflect"), F.pad(image, (1, 1, 2, 0), mode="replicate"), F.pad(c, (1, 1), "circular")
F.interpolate(image, scale_factor=2), F.interpolate(image, (4, 7)), F.interpolate(c, 7, mode="nearest-exact"), F.interpolate(image, scale_factor=1.5, mode="bilinear"), F.interpolate(c, 6, mode="linear", align_corners=True)
F.scaled_dot_product_attention(c, c, c, is_causal=True), F.scaled_dot_product_attention(c, c, c, a, scale=0.3), nn.utils.rnn.pad_sequence([x, y[:1]], padding_value=-1)
nn.Upsample(scale_factor=2)(image), nn.ZeroPad2d(1)(image), nn.ReflectionPad2d((1, 0, 2, 1))(image), nn.ReplicationPad1d(2)(c), nn.ConstantPad1d((1, 0), 2.0)(c), nn.PixelShuffle(2)(image)
nn.CosineSimilarity(dim=0)(x, y), nn.PairwiseDistance()(x, y), nn.Softmin(1)(x), nn.Tanhshrink()(x), nn.Threshold(0, 2)(x), nn.InstanceNorm2d(4)(image), nn.InstanceNorm1d(3, affine=True)(c)
seeded(nn.Transformer(4, 2, 1, 2, 8, 0.0, batch_first=True))(c, c, tgt_mask=nn.Transformer.generate_square_subsequent_mask(3)), nn.Transformer.generate_square_subsequent_mask(2)
torch.func.grad(lambda u: (u * y).sin().sum())(x), torch.func.grad_and_value(lambda u, w: (u @ w).sum(), (0, 1))(x, v), torch.func.grad(lambda u: (u.sum(), u * 2), has_aux=True)(x)
torch.func.vmap(torch.dot, (0, None))(x, v), torch.vmap(lambda u: u.max(0)[0] * v, 1, 1)(x), torch.func.jacrev(torch.sin)(v), torch.func.jacfwd(lambda u: x @ u.exp())(v), torch.func.hessian(lambda u: u.prod())(v)
torch.func.jvp(torch.tanh, (x,), (y,)), torch.func.vjp(torch.tanh, x)[1](y), torch.func.grad(lambda u: u.abs().sum())(z), torch.func.vmap(torch.func.grad(lambda u: (u * v).exp().sum()))(x)
A.jacobian(torch.exp, v), A.jacobian(torch.mul, (v, s), create_graph=True), A.hessian(lambda u: u.prod(), v), A.hessian(lambda u, w: (u * w).exp().sum(), (v, s))
A.vjp(torch.sin, x, y), A.jvp(torch.sin, x, y), A.hvp(lambda u: u.prod(), v, v), A.vhp(lambda u: u.prod(), v, v), A.vjp(lambda u: u.sum(), x)
repr(x), repr(i), repr(m), repr(z), repr(s), repr(c.double()), repr(x.detach() * 1e5), repr(x.detach() * 1e-6), repr(torch.arange(2000.0)), repr(torch.ones(40, 40).long()), repr(torch.arange(50) / 7)
repr(torch.tensor([1.0, torch.nan, -torch.inf])), repr(torch.zeros(0, 3)), repr(torch.zeros(0).long()), repr(torch.tensor([0.0, 1e10])), repr(torch.zeros(2)), repr(i.max(0)), repr(x.relu()), repr(x.view(-1)), repr(x[1:]), repr(x.mean()), repr(x @ y.T)
"""


def listed(lines):
    tuples = [ast.parse(line, mode="eval").body for line in lines.strip().splitlines()]
    return [ast.unparse(each) for line in tuples for each in line.elts]


EXPRESSIONS = [
    *[f"torch.{name}(p)" for name in UNARY.split()],
    *[f"torch.{name}(p, y)" if name != "xlogy" else "torch.xlogy(y, p)" for name in BINARY.split()],
    *[f"torch.{name}(i, j)" for name in ON_INTEGERS.split()],
    *[f"torch.linalg.{name}(a)" for name in OF_MATRICES.split()],
    *[f"torch.special.{name}(p)" for name in SPECIAL.split()],
    *[f"torch.fft.{name}(x)" for name in FOURIER.split()],
    *[f"F.{name}(3 * x)" for name in ACTIVATIONS.split()],
    *[f"F.{name}(x, p)" for name in LOSSES.split()],
    *listed(OTHERS),
]

# Each of these raises in PyTorch, and must raise the same class of error in the dialect.
MISTAKES = listed("""
x + y.T, x @ y, x @ y.T.double(), x.view(5), x.mm(v), x.sum(2), x.size(2), i.mean(), x.expand(2, 4)
torch.cat([x, y.T]), torch.stack([x, v]), x.split([1, 1]), x.narrow(0, 2, 2), x.topk(5), c.t(), x[3]
i.clone().add_(0.5), i.clone().div_(2), v.clone().add_(x), torch.where(x, x, y), x.clamp(), x.repeat(2)
torch.linalg.inv(x), torch.zeros(2, dtype="float32"), x.sum(spelling=1), x.logsumexp(), i.softmax(0)
""")
