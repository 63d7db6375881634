"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from oracle import check, node_model, ort, refused

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 11, 9
each_op = pytest.mark.parametrize("op", GATES)


def inputs_of(op, directions=1, lengths=None):
    random = np.random.default_rng(3)
    rows = GATES[op] * HIDDEN
    state = (directions, BATCH, HIDDEN)
    shapes = [
        (STEPS, BATCH, WIDTH),
        (directions, rows, WIDTH),
        (directions, rows, HIDDEN),
        (directions, 2 * rows),
        state,
    ]
    shapes += [state, (directions, 3 * HIDDEN)] if op == "LSTM" else []
    inputs = [random.normal(0, 0.4, shape).astype(np.float32) for shape in shapes]
    inputs.insert(4, None if lengths is None else np.int32(lengths))
    return inputs


def options_of(op, **more):
    return {"hidden_size": HIDDEN, "outputs": 3 if op == "LSTM" else 2, **more}


@each_op
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [2, 4, 0]])
def test_directions_and_lengths(op, direction, lengths):
    inputs = inputs_of(op, 2 if direction == "bidirectional" else 1, lengths)
    check(op, inputs, **options_of(op, direction=direction, opset=7))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *((op, {"clip": 0.3}) for op in GATES),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.2]}),
        ("LSTM", {"activations": ["Softplus", "Elu", "LeakyRelu"], "activation_alpha": [0.7, 0.1]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [2.0, 0.5],
                "activation_beta": [0.3, 0.1],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    check(op, inputs_of(op), **options_of(op, **attributes))


def test_each_direction_has_its_activations():
    activations = ["Sigmoid", "Tanh", "HardSigmoid", "Relu"]
    check("GRU", inputs_of("GRU", 2), **options_of("GRU", direction="bidirectional", activations=activations))


@each_op
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-5), (np.float16, 5e-3)])
def test_batch_first_and_other_types(op, dtype, tolerance):
    inputs = inputs_of(op, 2, [4, 1, 3])
    options = options_of(op, direction="bidirectional")
    y, *states = ort(*node_model(op, inputs, **options))
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    inputs = [value.swapaxes(0, 1) if at in (0, 5, 6) else value for at, value in enumerate(inputs)]
    inputs = [value if at == 4 else value.astype(dtype) for at, value in enumerate(inputs)]
    check(op, inputs, [value.astype(dtype) for value in expected], tolerance, layout=1, **options)


@pytest.mark.parametrize("wanted", range(3))
def test_only_one_output_and_no_optional_inputs_or_hidden_size(wanted):
    inputs = inputs_of("LSTM")[:3]
    expected = ort(*node_model("LSTM", inputs, **options_of("LSTM")))[wanted]
    check("LSTM", inputs, [expected], outputs=[at == wanted for at in range(3)])


def test_no_steps():
    inputs = inputs_of("GRU")
    expected = [np.zeros((0, 1, BATCH, HIDDEN), np.float32), np.zeros((1, BATCH, HIDDEN), np.float32)]
    check("GRU", [inputs[0][:0], *inputs[1:]], expected, outputs=2)


@pytest.mark.parametrize("at", range(8))
def test_an_input_of_the_wrong_shape_is_refused(at):
    inputs = inputs_of("LSTM", lengths=[1, 2, 3])
    inputs[at] = inputs[at][..., 1:]
    refused("LSTM", inputs, "shape|sizes", **options_of("LSTM"))


@pytest.mark.parametrize(
    ("lengths", "attributes", "message"),
    [
        ([1, 5, 1], {}, "must be 0 to 4"),
        ([1, -1, 1], {}, "must be 0 to 4"),
        (None, {"activations": ["Tanh"]}, "needs 2"),
        (None, {"activations": ["Tanh", "Gelu"]}, "no activation"),
        (None, {"clip": -1.0}, "must be positive"),
    ],
)
def test_refusals(lengths, attributes, message):
    refused("GRU", inputs_of("GRU", lengths=lengths), message, **attributes)
