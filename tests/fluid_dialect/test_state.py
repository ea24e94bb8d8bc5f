"""Scopes, files, randomness, errors and the tape, which a table of values cannot show."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import fgrad
import fgrad.compat.fluid as fluid
from fgrad.compat.fluid import dygraph, layers
from fgrad.compat.fluid.core import EnforceNotMet

ROWS = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)
run = fluid.Executor(fluid.CPUPlace()).run


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    monkeypatch.setenv("FGRAD_BACKEND", "numpy")  # The scripts cover the compiler.
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield


def start():
    run(fluid.default_startup_program())


def stored():
    names = [x.name for x in fluid.default_main_program().list_vars() if x.persistable]
    return {name: np.array(fluid.global_scope().find_var(name)).tolist() for name in names}


def classifier(classes=2):
    x, label = fluid.data("x", [None, 3]), fluid.data("label", [None, 1], "int64")
    scores = layers.fc(layers.dropout(layers.batch_norm(x), 0.25), classes, act="softmax")
    loss = layers.mean(layers.cross_entropy(scores, label))
    fluid.optimizer.Adam(layers.noam_decay(4, 2)).minimize(loss)
    return scores, loss


def feed(x=ROWS, label=1):
    return {"x": x, "label": np.full((4, 1), label)}


def tracked(values):
    variable = dygraph.to_variable(np.array(values, "float32"))
    variable.stop_gradient = False
    return variable


class TestPrograms:
    @pytest.mark.parametrize(
        ("given", "error", "message"),
        [
            ({"x": ROWS}, EnforceNotMet, "Variable label is not initialized"),
            (feed(ROWS[:, :2]), ValueError, r"'x' should have shape = \(-1, 3\)"),
            (feed(ROWS.astype(float)), ValueError, "'x' must be 'float32'"),
            (feed(ROWS[:3]), EnforceNotMet, r"cross_entropy\(fc_0.tmp_0, label\)(.|\n)*classifier"),
            (feed(label=2), EnforceNotMet, "out of"),
        ],
    )
    def test_a_failed_run_says_why_and_changes_nothing(self, given, error, message):
        classifier()
        start()
        before = stored()
        with pytest.raises(error, match=message):
            run(feed=given)
        assert stored() == before
        run(feed=feed())
        assert all(value != before[name] for name, value in stored().items())

    def test_an_uninitialized_variable_is_named(self):
        classifier()
        with pytest.raises(EnforceNotMet, match=r"batch_norm_0.w_0 has not been initialized"):
            run(feed=feed())

    def test_a_name_clash_is_named(self):
        x = fluid.data("x", [None, 3])
        layers.fc(x, 2, param_attr="w")
        for name in ("w", "x"):
            with pytest.raises(ValueError, match=f"Variable {name} has been created before"):
                layers.fc(x, 4, param_attr=name)

    def test_feeds_as_users_have_them(self):
        doubled = fluid.data("x", [None, 3]) * 2
        forms = ROWS.tolist(), np.asfortranarray(ROWS), ROWS.astype(">f4"), pd.DataFrame(ROWS)
        for form in forms:
            np.testing.assert_array_equal(run(feed={"x": form}, fetch_list=doubled)[0], 2 * ROWS)

    def test_a_late_clone_for_testing_neither_trains_nor_drops(self):
        scores, _ = classifier()
        start()
        before, test = stored(), fluid.default_main_program().clone(for_test=True)
        logits = 0.75 * ROWS / np.sqrt(1 + 1e-5) @ np.array(before["fc_0.w_0"])
        expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        np.testing.assert_allclose(run(test, {"x": ROWS}, [scores])[0], expected, rtol=1e-5)
        assert stored() == before

    def test_stopped_and_persistable_intermediates(self):
        weight = layers.create_parameter(
            [1], "float32", default_initializer=fluid.initializer.Constant(3)
        )
        stopped, kept = weight * 2, weight * 5
        stopped.stop_gradient = kept.persistable = True
        (slope,) = fluid.gradients(stopped * kept, weight)
        start()
        assert run(fetch_list=[slope])[0].tolist() == [30]
        assert stored()[kept.name] == [15]
        stopped.stop_gradient = False
        with pytest.raises(NotImplementedError, match=stopped.name):
            fluid.gradients(stopped * 1, weight)

    def test_set_gradient_clip_clips_the_named_parameters(self):
        a, b = (layers.create_parameter([1], "float32", name, is_bias=True) for name in "ab")
        fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(0.5), ["a"])
        fluid.optimizer.SGD(1.0).minimize((a + b) * 3)
        start()
        assert [x.tolist() for x in run(fetch_list=[a, b])] == [[-0.5], [-3]]

    def test_writes_in_place_follow_the_order_of_the_program(self):
        count = layers.create_global_var([1], 0, "float32", persistable=True)
        before = layers.assign(count, layers.create_tensor("float32"))
        layers.increment(count)
        start()
        run()
        assert [x.tolist() for x in run(fetch_list=[before, count])] == [[1], [2]]

    def test_a_group_of_convolutions_has_fluids_parameters_and_shape(self):
        images = fluid.data("images", [None, 2, 6, 6])
        out = fluid.nets.img_conv_group(images, [3, 3], 2, conv_with_batchnorm=True, pool_stride=2)
        assert out.shape == (-1, 3, 3, 3) and len(out.block.all_parameters()) == 12

    def test_a_batch_may_be_reshaped_to_fixed_lengths(self):
        x = layers.reshape(fluid.data("x", [None, 3]), [2, 6])
        assert x.shape == (2, 6) and run(feed={"x": ROWS}, fetch_list=x)[0].shape == (2, 6)

    def test_a_long_program_needs_no_recursion(self):
        total = fluid.data("x", [1])
        for _ in range(1100):
            total = total + 1
        assert run(feed={"x": [0]}, fetch_list=total)[0] == 1100

    def test_a_loader_gives_feeds(self):
        x = fluid.data("x", [None, 3])
        loader = fluid.io.DataLoader.from_generator([x], capacity=2)
        loader.set_sample_generator(fluid.io.shuffle(lambda: zip(ROWS), 3), 2)
        batches = [run(feed=batch, fetch_list=[x])[0] for batch in loader()]
        assert sorted(np.concatenate(batches).tolist()) == ROWS.tolist()


class TestRandomness:
    @staticmethod
    def draws(seed):
        main, startup = fluid.Program(), fluid.Program()
        main.random_seed = startup.random_seed = seed
        with fluid.program_guard(main, startup):
            weights = [layers.create_parameter([20], "float32") for _ in range(2)]
            dropped = layers.dropout(layers.ones([400], "float32"), 0.25)
        run(startup)
        return [x.tolist() for _ in range(2) for x in run(main, fetch_list=[*weights, dropped])]

    def test_a_seed_repeats_a_whole_training_but_no_single_draw(self):
        first, second, mask, *_, next_mask = self.draws(5)
        assert self.draws(5) == self.draws(5) != self.draws(6) and self.draws(0) != self.draws(0)
        assert first != second and mask != next_mask
        assert set(mask) == {0, 1} and np.mean(mask) == pytest.approx(0.75, abs=0.07)

    @pytest.mark.parametrize(
        ("name", "settings", "spread"),
        [
            ("Xavier", (), (2 / 540) ** 0.5),
            ("Xavier", (False,), (2 / 540) ** 0.5),
            ("MSRA", (), (2 / 180) ** 0.5),
            ("Normal", (0, 2), 2),
            ("TruncatedNormal", (0, 2), 1.759),
            ("Uniform", (), 3**-0.5),
        ],
    )
    def test_initializers_have_their_spread(self, name, settings, spread):
        with dygraph.guard():
            first = getattr(fluid.initializer, name)(*settings, seed=1)
            weight = dygraph.Conv2D(20, 40, 3, param_attr=first).weight.numpy()
        assert weight.std() == pytest.approx(spread, rel=0.03)


class TestFiles:
    @pytest.mark.parametrize("is_folder", [True, False])
    def test_persistables_come_back(self, tmp_path, is_folder):
        classifier()
        start()
        run(feed=feed())
        program, before, path = fluid.default_main_program(), stored(), tmp_path / "new" / "model"
        if is_folder:
            fluid.io.save_persistables(None, path)
            fluid.io.save_params(None, path)  # The optimizer's state must stay.
        else:
            fluid.save(program, path)
        with fluid.scope_guard(fluid.Scope()):
            fluid.io.load_persistables(None, path) if is_folder else fluid.load(program, path)
            assert stored() == before

    def test_unfit_values_change_nothing(self, tmp_path):
        with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
            classifier(5)
            start()
            run(feed=feed())
            fluid.io.save_params(None, tmp_path)
        classifier()
        start()
        before = stored()
        with pytest.raises(RuntimeError, match=r"fc_0.w_0 is float32 of shape \(3, 2\)"):
            fluid.io.load_params(None, tmp_path)
        assert stored() == before

    def test_an_inference_model_has_no_training_in_it(self, tmp_path):
        scores, loss = classifier()
        top = layers.topk(scores[:, ::-1] * 2 + layers.assign(ROWS[0, :2]), 1)[0]
        start()
        run(feed=feed())
        expected = run(fluid.default_main_program().clone(True), {"x": ROWS}, top)[0]
        with pytest.raises(ValueError, match="label"):
            fluid.io.save_inference_model(tmp_path, ["x"], [loss], None)
        fluid.io.save_inference_model(tmp_path, ["x"], [top], None)
        with fluid.scope_guard(fluid.Scope()):
            program, (name,), targets = fluid.io.load_inference_model(tmp_path, None)
            np.testing.assert_array_equal(run(program, {name: ROWS}, targets)[0], expected)

    def test_paddles_pickles_are_refused(self, tmp_path):
        (tmp_path / "model.pdparams").write_bytes(pickle.dumps({"weight": ROWS}, 2))
        with pytest.raises(fgrad.CheckpointError, match="Paddle itself saved are not read"):
            fluid.load_dygraph(tmp_path / "model")


class TestDygraph:
    @pytest.fixture(autouse=True)
    def guarded(self):
        with dygraph.guard():
            yield

    def test_an_unfit_state_changes_nothing(self):
        layer = dygraph.Linear(4, 3)
        before = layer.weight.numpy()
        with pytest.raises(ValueError, match=r"linear_0.b_0 has shape \(3,\)"):
            layer.set_dict({"weight": ROWS, "bias": ROWS})
        with pytest.raises(RuntimeError, match="no bias"):
            layer.set_dict({"weight": ROWS})
        np.testing.assert_array_equal(layer.weight.numpy(), before)

    def test_a_second_pass_needs_the_first_to_keep_the_graph(self):
        x = tracked([2])
        state = x * x
        state.backward(retain_graph=True)
        (state * 3).backward()
        assert x.gradient().tolist() == [12]
        fresh = x * 5
        loss = state + fresh
        for again in (loss.backward, state.backward, lambda: dygraph.grad([loss], [x])):
            with pytest.raises(fluid.core.EnforceNotMet, match="retain_graph"):
                again()
        assert (x.gradient().tolist(), loss.gradient()) == ([12], None)
        (state.detach() + fresh).backward()
        assert x.gradient().tolist() == [5]

    def test_stop_gradient_counts_at_the_time_of_the_pass(self):
        x = tracked([2])
        square = x * x
        loss = square * x
        square.stop_gradient = True
        loss.backward()
        assert x.gradient().tolist() == [4]

    def test_eval_and_no_grad_stop_recording_and_dropout(self):
        model, x = dygraph.Sequential(("drop", dygraph.Dropout(0.25))), tracked([[4, 8]])
        with dygraph.no_grad():
            assert (x * 2).stop_gradient
        model.eval()
        assert model(x).stop_gradient and model["drop"](x).numpy().tolist() == [[3, 6]]
        assert layers.dropout(x, 0.5).numpy().tolist() == [[2, 4]]
        model.train()
        assert not model(x).stop_gradient

    def test_second_derivatives(self):
        x = tracked([2])
        (slope,) = dygraph.grad([x * x * x], [x], create_graph=True)
        slope.backward()
        assert (slope.numpy().tolist(), x.gradient().tolist()) == ([12], [12])

    def test_a_sparse_gradient_is_replaced_by_each_pass(self):
        table = dygraph.Embedding([5, 1], is_sparse=True)
        look_up = lambda *ids: table(dygraph.to_variable(np.array(ids)))
        look_up(4).backward()
        (look_up(1) + 2 * look_up(3)).backward()
        values, rows = table.weight.gradient()
        assert (values.tolist(), rows.tolist()) == ([[1], [2]], [1, 3])

    def test_a_deep_copy_trains_on_its_own(self):
        model = dygraph.LayerList([dygraph.Linear(3, 1)])
        twin, before = copy.deepcopy(model), model[0].weight.numpy()
        loss = layers.mean(twin[0](dygraph.to_variable(ROWS)))
        loss.backward()
        fluid.optimizer.SGD(1.0, twin.parameters()).minimize(loss)
        moved = before - ROWS.mean(0)[:, None]
        np.testing.assert_allclose(twin[0].weight.numpy(), moved, atol=1e-6)
        np.testing.assert_array_equal(model[0].weight.numpy(), before)

    def test_adadelta_follows_its_paper(self):
        x = tracked([2])
        (x * x).backward()
        fluid.optimizer.Adadelta(1.0, 0.01, 0.5, [x]).minimize(x)
        assert x.numpy()[0] == pytest.approx(2 - 4 * (0.01 / 8.01) ** 0.5)

    def test_what_is_lacking_raises(self):
        with pytest.raises(AttributeError, match=r"Fluid dialect has no fluid.layers.dynamic_lstm"):
            layers.dynamic_lstm()
        with pytest.raises(TypeError, match="cond"):
            layers.less_than(tracked([1]), tracked([2]), cond=True)
        with pytest.raises(NotImplementedError, match="lazy_mode"):
            fluid.optimizer.Adam(parameter_list=[], lazy_mode=True)


def test_a_slice_of_the_batch_has_an_unknown_length():
    x = fluid.data("x", [None, 3])
    assert x[:5].shape == layers.slice(x, [0], [0], [2]).shape == (-1, 3)


@pytest.mark.parametrize("value", [[[1.5]], [[1], [0, 1]], pd.DataFrame({"word": ["a"]})])
def test_a_feed_that_does_not_fit_names_its_variable(value):
    ids = fluid.data("ids", [None, 1], "int64")
    with pytest.raises(ValueError, match="Variable 'ids'"):
        run(feed={"ids": value}, fetch_list=[ids + 1])


def test_a_bad_index_names_its_operator_and_variables():
    rows = layers.embedding(fluid.data("ids", [None, 1], "int64"), [2, 2], param_attr="words")
    start()
    with pytest.raises(EnforceNotMet, match=r"lookup_table\(ids, words\) failed: index -1 "):
        run(feed={"ids": [[-1]]}, fetch_list=[layers.mean(rows)])
