"""Sessions, feeds, randomness and checkpoints. DIALECT_ORACLE=1 runs them on TensorFlow."""

import itertools
import os

import numpy as np
import pytest

ORACLE = os.environ.get("DIALECT_ORACLE") == "1"
ours = pytest.mark.skipif(ORACLE, reason="TensorFlow does not promise this")

if ORACLE:
    import tensorflow as tf
else:
    import fgrad.compat.tf1 as tf


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def initialize(sess):
    sess.run(tf.global_variables_initializer())


def test_feeds_may_have_any_layout_and_batch_size(sess):
    x = tf.placeholder(tf.float32, [None, 3], "x")
    total = tf.reduce_sum(tf.square(x + 1) * [1, 2, 3], 1, name="total")
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    frozen = np.broadcast_to(table[0], (4, 3))
    given = [table, table[::-1], np.asfortranarray(table), table.astype(">f8"), frozen, table[:0]]
    for feed in [*given, table[:2].tolist(), table.astype(np.uint8), table]:
        expected = (np.square(np.array(feed, float) + 1) * [1, 2, 3]).sum(1).tolist()
        assert sess.run(total, {x: feed}).tolist() == expected
    assert sess.run("total:0", {"x:0": table}).tolist() == expected


def test_bad_fetches_and_feeds_are_refused(sess):
    x = tf.placeholder(tf.float32, [None], "signal")
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    for error, match, fetch, feeds in [
        (TypeError, "None", [x, None], {x: [1]}),
        (TypeError, "ndarray", np.ones(2), {}),
        (ValueError, "missing", "missing:0", {}),
        (ValueError, "not an element of this graph", foreign, {}),
        (TypeError, "tf.Tensor", x, {x: x * 2}),
        (ValueError, "sequence", x, {x: [1, [2, 3]]}),
        (ValueError, "signal", x, {x: 1}),
        (tf.errors.InvalidArgumentError, "signal", x * 2, {}),
    ]:
        with pytest.raises(error, match=match):
            sess.run(fetch, feeds)
    with pytest.raises(ValueError, match="same graph"):
        tf.add(tf.constant(1), foreign)


def test_results_and_feeds_do_not_share_memory_with_variables(sess):
    v, x = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2])
    for value in (x, tf.abs(-tf.abs(-x))):  # One is too short to be compiled.
        given = np.array([3, 4], np.float32)
        results = sess.run([v.assign(value), value], {x: given})
        for array in (given, *results[:1], sess.run(v)):
            array[0] = 99
        assert sess.run(v).tolist() == [3, 4]


@ours
def test_a_run_that_fails_changes_no_variable(sess):
    v, labels = tf.Variable(tf.ones([1, 3])), tf.placeholder(tf.int32, [1])
    step = tf.train.get_or_create_global_step()
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=v)
    train = tf.train.AdamOptimizer().minimize(loss, step)
    initialize(sess)
    sess.run(train, {labels: [0]})
    before = sess.run(tf.global_variables())
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 3"):
        sess.run(train, {labels: [3]})
    np.testing.assert_equal(sess.run(tf.global_variables()), before)


@ours
def test_reads_come_before_assignments_that_they_do_not_wait_for(sess):
    v = tf.Variable(1)
    bump = v.assign_add(1)
    free = v * 10
    with tf.control_dependencies([bump]):
        waiting = v * 10
    initialize(sess)
    assert sess.run([waiting, free, v]) == [20, 10, 2]


def test_only_the_branch_that_is_taken_assigns(sess):
    x, training = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.bool)
    average, mean = tf.train.ExponentialMovingAverage(0.5), tf.reduce_mean(x)

    def updated():
        with tf.control_dependencies([average.apply([mean])]):
            return tf.identity(mean)

    used = tf.cond(training, updated, lambda: average.average(mean))
    initialize(sess)
    assert [sess.run(used, {x: [8], training: flag}) for flag in (0, 1, 0, 0, 1, 0)] == [
        0,
        8,
        4,
        4,
        8,
        6,
    ]


def test_a_penalty_on_a_gradient_trains(sess):
    """The numbers are those of the closed form: the penalty is (2 w x)^2 at x = 1."""
    x, w = tf.placeholder(tf.float32, []), tf.Variable(3.0)
    penalty = tf.square(tf.gradients(w * x * x, x)[0])
    train = tf.train.GradientDescentOptimizer(0.0625).minimize(penalty)
    initialize(sess)
    assert [sess.run([penalty, train], {x: 1})[0] for _ in range(3)] == [36, 9, 2.25]


def test_dropout_draws_again_at_each_step_of_a_loop(sess):
    rows = sess.run(tf.map_fn(lambda row: tf.nn.dropout(row, 0.25, seed=1), tf.ones([2, 4000])))
    assert set(rows.ravel()) == {0, 4} and rows.mean() == pytest.approx(1, abs=0.08)
    assert (rows[0] != rows[1]).any()
    shared = sess.run(tf.nn.dropout(tf.ones([50, 3]), rate=0.5, noise_shape=[None, 1], seed=1))
    assert set(shared.sum(1)) == {0, 6}


@pytest.mark.parametrize(
    ("make", "shape", "spread"),
    [
        (tf.glorot_normal_initializer, [100, 300], 200**-0.5),
        (tf.glorot_uniform_initializer, [10000], 0.01),
        (tf.initializers.he_normal, [3, 3, 50, 40], 225**-0.5),
        (tf.orthogonal_initializer, [100, 25], 0.1),
    ],
)
def test_initializers_have_their_spread(sess, make, shape, spread):
    assert sess.run(make(seed=1)(shape)).std() == pytest.approx(spread, rel=0.03)


def test_names_follow_both_kinds_of_scope(sess):
    with tf.name_scope("block"), tf.variable_scope("net", reuse=tf.AUTO_REUSE) as scope:
        made = [tf.get_variable("a", []), tf.get_variable("a"), tf.Variable(1, name="a")]
        made.append(tf.add(1, 2))
    with tf.variable_scope("other"), tf.variable_scope(scope):
        made += [tf.get_variable("a"), tf.get_variable("b", [])]
    for _ in range(2):
        with tf.variable_scope(None, "unit"):
            made.append(tf.get_variable("c", []))
    template = tf.make_template("shared", lambda: tf.get_variable("d", []))
    assert [x.name for x in [*made, template(), template()]] == [
        "net/a:0", "net/a:0", "block/net/a:0", "block/net/Add:0", "net/a:0", "net/b:0", "unit/c:0",
        "unit_1/c:0", "shared/d:0", "shared/d:0",
    ]  # fmt: skip
    assert len(tf.trainable_variables("net")) == 2


def test_an_interactive_session_is_the_default_until_it_is_closed():
    with tf.Graph().as_default():
        session, greeting = tf.InteractiveSession(), tf.constant("Hello")
        assert greeting.eval() == b"Hello"
        session.close()
        with pytest.raises(ValueError, match="default session"):
            greeting.eval()
        with pytest.raises(RuntimeError, match="closed"):
            session.run(greeting)


def test_a_gradient_through_a_lookup_is_rows(sess):
    table = tf.Variable(tf.ones([9, 1]))
    (gradient,) = tf.gradients(tf.gather(table, [4, 7, 4]) * [[1], [2], [3]], table)
    initialize(sess)
    values, indices, shape = sess.run(gradient)
    assert (values.tolist(), list(indices), list(shape)) == ([[1], [2], [3]], [4, 7, 4], [9, 1])


def test_a_saver_keeps_the_latest_checkpoints(sess, tmp_path):
    v = tf.Variable(0, name="v")
    saver = tf.train.Saver({"count": v}, max_to_keep=2)
    assert tf.train.latest_checkpoint(str(tmp_path)) is None
    paths = []
    for step in (1, 2, 3, 3):
        v.load(step)
        paths.append(saver.save(sess, str(tmp_path / "model"), v))
    assert list(map(tf.train.checkpoint_exists, paths)) == [False, True, True, True]
    assert tf.train.get_checkpoint_state(str(tmp_path)).all_model_checkpoint_paths == paths[1:3]
    assert tf.train.list_variables(str(tmp_path)) == [("count", [])]
    assert tf.train.load_variable(paths[1], "count") == 2


@ours
def test_a_checkpoint_that_does_not_fit_restores_nothing(sess, tmp_path):
    first, second = tf.Variable(1, name="first"), tf.Variable([1, 2], name="second")
    with pytest.raises(tf.errors.FailedPreconditionError, match="first"):
        tf.train.Saver().save(sess, tmp_path / "model")
    initialize(sess)
    path = tf.train.Saver({"first": first, "second": first}).save(sess, tmp_path / "model")
    first.load(5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="second"):
        tf.train.Saver([first, second]).restore(sess, path)
    (tmp_path / "model.npz").write_bytes(b"PK")
    with pytest.raises(tf.errors.DataLossError, match="model"):
        tf.train.Saver([first]).restore(sess, path)
    assert first.eval() == 5


@ours
def test_tensorflows_own_checkpoints_are_named_as_such(sess, tmp_path):
    for name in ("checkpoint", "model.index"):
        (tmp_path / name).touch()
    with pytest.raises(ValueError, match="TensorFlow's own"):
        tf.train.latest_checkpoint(tmp_path)
    with pytest.raises(ValueError, match="TensorFlow's own"):
        tf.train.Saver([tf.Variable(1)]).restore(sess, tmp_path / "model")


def test_logging_follows_the_verbosity(caplog):
    for level in (tf.logging.INFO, tf.compat.v1.logging.WARN):
        tf.logging.set_verbosity(level)
        tf.logging.info("level %d", level)
    assert caplog.messages == ["level 20"]


@ours
def test_what_is_missing_says_so():
    with pytest.raises(AttributeError, match="estimator"):
        tf.estimator.LinearRegressor([])
    with pytest.raises(NotImplementedError, match="partitioner"):
        tf.get_variable("table", [2], partitioner=print)


def test_a_slice_of_an_unknown_axis_has_an_unknown_length(sess):
    x = tf.placeholder(tf.float32, [None, 2])
    for part in (x[:5], x[1000:], x[::1000], x[-1:]):
        assert part.shape.as_list() == [None, 2]


@ours
def test_an_embedding_step_changes_its_rows_in_place_or_not_at_all(sess):
    table = tf.Variable(tf.ones([50, 2]), name="table")
    ids = tf.placeholder(tf.int32, [None], "ids")
    step = tf.train.GradientDescentOptimizer(1.0).minimize(tf.gather(table, ids, name="rows"))
    twin = tf.Variable(table.initialized_value())
    initialize(sess)
    fetched, held = sess.run(table), sess.store["table"]
    sess.run(step, {ids: [3, 1, 3]})
    assert sess.store["table"] is held and fetched.all() and sess.run(twin).all()
    for bad in (50, -1):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"'table', 'ids': index {bad} "):
            sess.run([step, tf.reduce_sum(tf.gather(table, ids))], {ids: [0, bad]})
    after = sess.run([step, table], {ids: [2]})[1]
    after[0] = 9
    assert sess.run(table)[:5, 0].tolist() == [1, 0, 0, -1, 1]


def test_candidates_are_distinct_and_follow_zipfs_law(sess):
    sampler = tf.nn.log_uniform_candidate_sampler(np.arange(8)[:, None], 1, 3, True, 8, seed=1)
    draws, expected, _ = map(np.array, zip(*[sess.run(sampler) for _ in range(1000)]))
    assert all(len(set(each)) == 3 for each in draws)
    chances, included = np.diff(np.log(np.arange(1, 10))) / np.log(9), np.zeros(8)
    for order in map(list, itertools.permutations(range(8), 3)):
        left = 1 - np.cumsum(chances[order]) + chances[order]
        included[order] += np.prod(chances[order] / left)
    np.testing.assert_allclose(np.bincount(draws.ravel()) / 1000, included, atol=0.05)
    # TensorFlow's estimate of those chances, which is high for the commonest class.
    np.testing.assert_allclose(expected.mean(0)[[0, 3, 7], 0], [0.89, 0.34, 0.19], atol=0.02)


def test_word2vec_learns_from_sampled_classes(sess):
    words = np.arange(12)
    table, weights = (tf.Variable(tf.random_normal([12, 8], seed=seed)) for seed in (1, 2))
    biases, vectors = tf.Variable(tf.zeros([12])), tf.nn.embedding_lookup(table, words)
    tf.set_random_seed(0)
    loss = tf.nn.nce_loss(weights, biases, tf.constant(words[::-1, None]), vectors, 4, 12)
    step = tf.train.AdagradOptimizer(1.0).minimize(tf.reduce_mean(loss))
    initialize(sess)
    for _ in range(400):
        sess.run(step)
    scores = sess.run(tf.matmul(table, weights, transpose_b=True) + biases)
    assert scores.argmax(1).tolist() == words[::-1].tolist()


@ours
def test_summaries_reach_an_event_file(sess, tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    weight = tf.Variable([1.0, 3.0])
    with tf.name_scope("train"):
        tf.summary.scalar("total", tf.reduce_sum(weight))
    tf.summary.histogram("weights", weight)
    fetches = {"log": tf.summary.merge_all(), "step": weight.assign_add([1, 1])}
    initialize(sess)
    with pytest.warns(UserWarning, match="not the graph"):
        writer = tf.summary.FileWriter(tmp_path, sess.graph)
    with writer:
        for step in range(2):
            writer.add_summary(sess.run(fetches)["log"], step)
    data, found = next(tmp_path.iterdir()).read_bytes(), []
    while data:  # A record is a length, a checksum, an event and a checksum.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12:end]), data[end + 4 :]
        found += [(event.step, x.tag, x.simple_value or x.histo.max) for x in event.summary.value]
    first, second = [(0, "train/total", 4), (0, "weights", 3)], [(1, "train/total", 6)]
    assert found == [*first, *second, (1, "weights", 4)]
