"""MatMul, Gemm, Einsum, Det and the quantised products."""

import ml_dtypes
import numpy as np
import pytest

from oracle import check, native, node_model, refused


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).normal(size=shape).astype(dtype)


def whole(dtype, *shape):
    """Over the whole range of the type, so that sums wrap."""
    limits = np.iinfo(dtype)
    return np.random.default_rng([len(shape), *shape]).integers(limits.min, limits.max, shape, dtype, True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 4), (5, 4, 1)),
        ((3, 4), (2, 1, 4, 300)),
        ((2, 3, 0), (0, 4)),
        ((0, 3, 4), (1, 4, 2)),
    ],
)
def test_matmul_broadcasts_as_numpy_does(left, right):
    a, b = normal(*left), normal(*right)
    check("MatMul", [a, b], [a @ b])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_products_are_exact_and_wrap(dtype):
    a, b, c = whole(dtype, 3, 4), whole(dtype, 4, 2), whole(dtype, 2)
    check("MatMul", [a, b], [a @ b])
    check("Gemm", [a, b, c], [3 * (a @ b) + 2 * c], alpha=3.0, beta=2.0)
    check("Einsum", [a, b], [a @ b], equation="ij,jk")


def test_the_reference_keeps_the_small_terms_of_a_long_sum():
    terms = np.float32([1e8] + [1] * 1000 + [-1e8])
    assert native(*node_model("MatMul", [terms, np.ones_like(terms)]), level=0) == [1000]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("bias", [(), (2,), (3, 1), (3, 2)])
def test_gemm_transposes_and_broadcasts(dtype, bias):
    a, b, c = normal(4, 3, dtype=dtype), normal(2, 4, dtype=dtype), normal(*bias, dtype=dtype)
    expected = (0.5 * a.T.astype(float) @ b.T.astype(float) - 2 * c.astype(float)).astype(dtype)
    check("Gemm", [a, b, c], [expected], alpha=0.5, beta=-2.0, transA=1, transB=1)


def test_gemm_corners():
    a, b, c = normal(3, 4), normal(4, 2), normal(2)
    check("Gemm", [a, b, c], [a @ b + c], opset=6, broadcast=1)
    check("Gemm", [a, b, c * np.nan], [a @ b], beta=0.0)
    check("Gemm", [a[:, :0], b[:0], c], [np.tile(c, (3, 1))])
    check("Gemm", [np.int32([[3], [-5]]), np.int32([[1]])], [np.int32([[1], [-2]])], alpha=0.5)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("aB, Bc", [(2, 3), (3, 4)]),
        ("bZ", [(2, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("ii", [(4, 4)]),
        ("a...b,...b", [(2, 3, 1, 4), (5, 4)]),
        ("...ii->i...", [(2, 3, 3)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 1, 6, 5)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("abc,cd,ebd,f->ea", [(2, 3, 4), (4, 5), (6, 3, 5), (2,)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    inputs = [normal(*shape) for shape in shapes]
    check("Einsum", inputs, [np.einsum(equation, *inputs)], equation=equation)


def test_einsum_orders_a_shuffled_chain():
    # Taken as written, the first half is an outer product of 16^12 elements.
    letters = "abcdefghijklm"
    matrices = [np.roll(normal(16, 16, dtype=np.float64), at, 0) / 4 for at in range(12)]
    order = [*range(0, 12, 2), *range(1, 12, 2)]
    equation = ",".join(letters[at : at + 2] for at in order)
    check("Einsum", [matrices[at] for at in order], [np.linalg.multi_dot(matrices)], equation=equation)


@pytest.mark.parametrize(
    "matrices", [normal(2, 3, 5, 5), np.float64([[0, 2], [3, 0]]), np.ones((3, 3)), normal(2, 0, 0)]
)
def test_det(matrices):
    check("Det", [matrices], [np.linalg.det(matrices)])


@pytest.mark.parametrize(
    ("left", "left_zero", "right", "right_zero"),
    [
        ((3, 3), (3,), (3, 3), (3,)),
        ((2, 3, 4), (2, 3, 1), (2, 4, 5), (2, 1, 5)),
        ((4,), (1,), (2, 4, 5), (5,)),
        ((3, 4), (3,), (4,), ()),
    ],
)
def test_quantised_matmul_has_parameters_by_row_and_column(left, left_zero, right, right_zero):
    a, a_zero = whole(np.uint8, *left), whole(np.uint8, *left_zero)
    b, b_zero = whole(np.int8, *right), whole(np.int8, *right_zero)
    a_scale, b_scale = (2 ** -(4 + zero.astype(np.float32) % 2) for zero in (a_zero, b_zero))

    def by_row(values):
        return values[:, None] if values.shape == left[:1] else values

    rows, columns = a.astype(np.int32) - by_row(a_zero), b.astype(np.int32) - b_zero
    check("MatMulInteger", [a, b, a_zero, b_zero], [rows @ columns])
    real = (rows * by_row(a_scale)) @ (columns * b_scale)
    expected = np.clip(np.rint(real * 2) + 3, -128, 127).astype(np.int8)
    check("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, np.float32(0.5), np.int8(3)], [expected])


def test_quantised_matmul_rounds_ties_to_even_before_adding_the_zero_point():
    one, zero = np.float32(1), np.uint8(0)
    inputs = [np.uint8([[1], [3], [5]]), one, zero, np.uint8([[1]]), one, zero, 2 * one, np.uint8(1)]
    check("QLinearMatMul", inputs, [np.uint8([[1], [3], [3]])])


def test_quantised_matmul_of_float8_saturates():
    small, one = ml_dtypes.float8_e4m3fn, np.float32(1)
    a, b, zero = np.array([[1.5, 2], [256, 256]], small), np.array([[2], [0.5]], small), np.zeros((), small)
    check("QLinearMatMul", [a, 2 * one, zero, b, one, zero, one, zero], [np.array([[8], [448]], small)])


@pytest.mark.parametrize(
    ("op", "inputs", "message", "attributes"),
    [
        ("MatMul", [normal(2, 3), normal(4, 2)], "cannot be multiplied", {}),
        ("MatMul", [normal(2, 2, 3), normal(3, 3, 2)], "do not broadcast", {}),
        ("MatMul", [normal(), normal(2)], "scalar", {}),
        ("MatMul", [normal(2), normal(2, dtype=np.float64)], "mix the types", {}),
        ("Gemm", [normal(1, 3), normal(3, 2), normal(4, 2)], "must broadcast", {}),
        ("Det", [normal(2, 3)], "do not match", {}),
        ("Einsum", [normal(2, 3)], "do not match", {"equation": "ii"}),
        ("Einsum", [normal(2, 3)], "rank is 2", {"equation": "ijk"}),
        ("Einsum", [normal(2, 3)], "no input has it", {"equation": "ij->k"}),
        ("Einsum", [normal(2, 3)], "one ellipsis", {"equation": "...i..."}),
        ("Einsum", [normal(2)], "is for 2 inputs", {"equation": "i,i"}),
        ("MatMulInteger", [whole(np.uint8, 2), whole(np.uint8, 2), np.int8(0)], "zero point of int8", {}),
    ],
)
def test_refusals(op, inputs, message, attributes):
    refused(op, inputs, message, **attributes)
