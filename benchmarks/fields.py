"""Programs from other fields, at odd sizes: samplers, filters, finance, geometry and graphs.

    python compare.py fgrad.jit jax.jit torch.compile --suite fields.py

They check that the compiler's speed comes from general patterns. See workloads.py for the form.
"""

import numpy

WORKLOADS = {}


def workload(small, large):
    def register(build):
        WORKLOADS[build.__name__] = (build, {"small": small, "large": large})
        return build

    return register


@workload(small=(37, 7), large=(3001, 43))
def hamiltonian_sampler(lib, rng, n, d):
    np = lib.np

    def trajectory(q, p, x, y):
        def energy(q):
            z = x @ q
            return np.sum(np.log1p(np.exp(z)) - y * z) + 0.5 * np.sum(q * q)

        def leapfrog(state, _):
            q, p = state
            q = q + 0.005 * p
            p = p - 0.01 * lib.grad(energy)(q)
            return (q + 0.005 * p, p), None

        end, momentum = lib.scan(leapfrog, (q, p), None, length=21)[0]
        gain = energy(q) - energy(end) + 0.5 * np.sum(p * p - momentum * momentum)
        return lib.cond(gain > -1, lambda: end, lambda: q), gain

    x, y = rng.normal(size=(n, d)), rng.integers(2, size=n).astype(float)
    return trajectory, (0.1 * rng.normal(size=d), rng.normal(size=d), x, y)


@workload(small=(41, 3, 2), large=(1501, 11, 5))
def kalman_filter(lib, rng, steps, states, sensors):
    np = lib.np

    def loss(params, ys, state_identity, sensor_identity):
        a, h = params

        def step(belief, y):
            mean, spread = a @ belief[0], a @ belief[1] @ a.T + 0.1 * state_identity
            error, s = y - h @ mean, h @ spread @ h.T + sensor_identity
            gain = np.linalg.solve(s, h @ spread).T
            cost = error @ np.linalg.solve(s, error) + np.linalg.slogdet(s)[1]
            return (mean + gain @ error, spread - gain @ s @ gain.T), cost

        return np.sum(lib.scan(step, (0 * a[0], state_identity), ys)[1])

    params = [
        rng.normal(size=(states, states)) / (2 * states**0.5),
        rng.normal(size=(sensors, states)),
    ]
    data = rng.normal(size=(steps, sensors)), numpy.eye(states), numpy.eye(sensors)
    return lib.value_and_grad(loss), (params, *data)


@workload(small=(101, 13), large=(20_011, 51))
def asian_option(lib, rng, paths, dates):
    np = lib.np

    def price(p, noise):
        spot, volatility, rate = p[0], p[1], p[2]
        returns = (rate - volatility**2 / 2) / dates + volatility / dates**0.5 * noise
        average = np.mean(spot * np.exp(np.cumsum(returns, axis=1)), axis=1)
        return np.exp(-rate) * np.mean(np.maximum(average - 100, 0))

    return lib.value_and_grad(price), (
        numpy.array([101, 0.25, 0.03]),
        rng.normal(size=(paths, dates)),
    )


@workload(small=(251,), large=(30_011,))
def garch(lib, rng, days):
    np = lib.np

    def loss(p, returns):
        def step(variance, r):
            return p[0] + p[1] * r * r + p[2] * variance, variance

        variances = lib.scan(step, p[0] * 10, returns)[1]
        return np.sum(np.log(variances) + returns**2 / variances)

    return lib.value_and_grad(loss), (numpy.array([0.1, 0.08, 0.85]), rng.normal(size=days))


@workload(small=(53, 97), large=(30_011, 60_013))
def mesh_area(lib, rng, vertices, faces):
    np = lib.np

    def area(points, corners):
        a, b, c = (points[corners[:, k]] for k in range(3))
        normals = np.linalg.cross(b - a, c - a)
        return 0.5 * np.sum(np.sqrt(np.sum(normals**2, axis=1) + 1e-12))

    corners = (rng.integers(vertices, size=(faces, 1)) + numpy.array([0, 1, 17])) % vertices
    return lib.value_and_grad(area), (rng.normal(size=(vertices, 3)), corners)


@workload(small=(29, 23), large=(1201, 1103))
def chamfer_distance(lib, rng, n, m):
    np = lib.np

    def loss(motion, source, target):
        moved = source @ motion[:3] + motion[3]
        squared = np.sum((moved[:, None] - target[None]) ** 2, axis=2)
        return np.mean(np.min(squared, axis=0)) + np.mean(np.min(squared, axis=1))

    shapes = [(4, 3), (n, 3), (m, 3)]
    return lib.value_and_grad(loss), tuple(rng.normal(size=s).astype("float32") for s in shapes)


@workload(small=(35, 157, 9), large=(7001, 50_021, 45))
def graph_network(lib, rng, nodes, edges, width):
    np = lib.np

    def loss(params, x, source, target):
        for w in params:
            messages = (x @ w)[source]
            x = np.tanh(lib.add_at(np.zeros_like(x), target, messages) / 7 + x)
        return np.mean(x**2)

    params = [(rng.normal(size=(width, width)) / width**0.5).astype("float32") for _ in range(2)]
    x = rng.normal(size=(nodes, width)).astype("float32")
    return lib.value_and_grad(loss), (params, x, *rng.integers(nodes, size=(2, edges)))


@workload(small=(61, 401), large=(20_011, 150_001))
def page_rank(lib, rng, nodes, edges):
    np = lib.np

    def rank(start, source, target, share):
        def step(state):
            flow = lib.add_at(np.zeros_like(start), target, state[0][source] * share)
            new = 0.15 * start + 0.85 * flow
            return new, np.sum(np.abs(new - state[0]))

        return lib.while_loop(lambda state: state[1] > 1e-9, step, (start, np.sum(start)))[0]

    source, target = rng.integers(nodes, size=(2, edges))
    share = 1 / numpy.bincount(source, minlength=nodes)[source]
    return rank, (numpy.full(nodes, 1 / nodes), source, target, share)


@workload(small=(43, 5), large=(701, 37))
def hidden_markov(lib, rng, steps, states):
    def loss(params, ys):
        scores, centres = params
        moves = scores - lib.logsumexp(scores, axis=1)[:, None]

        def step(alpha, y):
            return lib.logsumexp(alpha[:, None] + moves, axis=0) - 0.5 * (y - centres) ** 2, None

        return -lib.logsumexp(lib.scan(step, 0 * centres, ys)[0], axis=0)

    params = [rng.normal(size=(states, states)), rng.normal(size=states)]
    return lib.value_and_grad(loss), (params, rng.normal(size=steps))


@workload(small=(19, 27), large=(515, 771))
def image_denoising(lib, rng, height, width):
    np = lib.np

    def loss(image, noisy):
        down, across = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        variation = np.sqrt(np.sum(down**2 + across**2, axis=2) + 1e-3)
        return np.mean((image - noisy) ** 2) + 0.1 * np.mean(variation)

    return lib.value_and_grad(loss), tuple(rng.random((2, height, width, 3), "float32"))
