"""Resize, Upsample, the grid operators, and pooling and suppression of regions."""

import numpy as np
import pytest

from oracle import check, node_model, ort, reference, refused


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(5).normal(size=shape).astype(dtype)


IMAGE = noise(2, 3, 7, 10)
SCALES = np.float32([1, 1, 1.7, 0.7])
SIZES = np.int64([2, 3, 4, 23])
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_resize_modes(mode, transform):
    options = {"mode": mode, "coordinate_transformation_mode": transform, "tolerance": 2e-5}
    check("Resize", [IMAGE, None, None, SIZES], **options)
    # ONNX Runtime rounds the length before it aligns corners, and the standard's own cases do not.
    expected = reference if transform == "align_corners" else ort
    check("Resize", [IMAGE, None, np.float32([1, 1, 1.7, 0.65])], expected, **options)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("transform", ["asymmetric", "tf_half_pixel_for_nn"])
def test_resize_11_rounds_ties(rounding, transform):
    inputs = [IMAGE, np.float32([]), np.float32([1, 1, 2, 1.2])]
    check("Resize", inputs, opset=11, nearest_mode=rounding, coordinate_transformation_mode=transform)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude_outside", [0, 1])
@pytest.mark.parametrize("antialias", [0, 1])
def test_resize_filters_every_axis(mode, exclude_outside, antialias):
    inputs = [noise(5, 2, 9, 4, dtype=np.float64), None, None, np.int64([2, 5, 3, 7])]
    check(
        "Resize",
        inputs,
        reference,
        1e-5,
        mode=mode,
        exclude_outside=exclude_outside,
        antialias=antialias,
        cubic_coeff_a=-0.5,
    )


@pytest.mark.parametrize(("length", "size"), [(300, 1200), (9000, 700), (9000, 2)])
def test_resize_long_axes(length, size):
    check("Resize", [noise(2, length), None, None, np.int64([2, size])], reference, mode="cubic", antialias=1)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_keeps_the_aspect_ratio(policy):
    inputs = [IMAGE, None, None, np.int64([5, 9])]
    check("Resize", inputs, reference, mode="linear", axes=[3, 2], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_crops(mode):
    inputs = [IMAGE, np.float32([0, 0, -0.3, 0.9, 1, 1, 0.8, 0.15]), None, SIZES]
    check(
        "Resize",
        inputs,
        reference,
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    )


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float16, bool, object])
def test_resize_picks_from_any_type(dtype):
    data = np.array([["0", "1", "2"]]).astype(object if dtype is object else int).astype(dtype)
    check("Resize", [data, None, np.float32([2, 2])], [data.repeat(2, 0).repeat(2, 1)])


def test_resize_rounds_and_saturates_integers():
    data, scales = np.uint8([0, 0, 255, 255, 3]), np.float32([3])
    exact = reference(*node_model("Resize", [data.astype(float), None, scales], mode="cubic"))[0]
    assert exact.min() < 0 < 255 < exact.max()
    check("Resize", [data, None, scales], [exact.round().clip(0, 255).astype(np.uint8)], mode="cubic")


def test_resize_an_empty_batch():
    check("Resize", [IMAGE[:0], None, SCALES], [np.zeros((0, 3, 11, 7), np.float32)], mode="linear")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms(mode):
    check("Resize", [IMAGE, SCALES], opset=10, mode=mode)
    scales = [1.0, 1.0, 2.0, 1.5]
    expected = ort(*node_model("Upsample", [IMAGE], opset=7, mode=mode, scales=scales))
    check("Upsample", [IMAGE], expected, opset=7, mode=mode, scales=scales)
    check("Upsample", [IMAGE, np.float32(scales)], expected, opset=9, mode=mode)
    check(
        "Upsample",
        [IMAGE],
        expected,
        opset=6,
        mode=mode.replace("linear", "bilinear"),
        height_scale=2.0,
        width_scale=1.5,
    )


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([IMAGE], {}, "neither"),
        ([IMAGE, None, SCALES, SIZES], {}, "both"),
        ([IMAGE, None, SCALES[1:]], {}, "shape"),
        ([IMAGE, None, -SCALES], {}, "must be positive"),
        ([IMAGE, None, SCALES * np.nan], {}, "must be positive"),
        ([IMAGE, None, SCALES * 1e12], {}, r"2\^40"),
        ([IMAGE, None, None, -SIZES], {}, "negative"),
        ([IMAGE[:0], None, None, SIZES], {}, "empty"),
        ([IMAGE, None, SCALES[2:]], {"axes": [3, -1]}, "twice"),
        ([IMAGE, SCALES, SCALES], {"coordinate_transformation_mode": "tf_crop_and_resize"}, "shape"),
    ],
)
def test_resize_refusals(inputs, attributes, message):
    refused("Resize", inputs, message, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding, align_corners):
    inputs = [IMAGE, 1.5 * noise(2, 5, 6, 2)]
    check(
        "GridSample",
        inputs,
        tolerance=2e-5,
        opset=16,
        mode=mode,
        padding_mode=padding,
        align_corners=align_corners,
    )


@pytest.mark.parametrize("sizes", [(5,), (3, 1, 4)])
def test_grid_sample_of_other_ranks(sizes):
    inputs = [noise(1, 2, *sizes, dtype=np.float64), noise(1, *[2] * len(sizes), len(sizes))]
    check("GridSample", inputs, reference, mode="cubic", padding_mode="reflection")


def test_grid_sample_far_outside():
    image, grid = np.int32([[[4, 5, 6]]]), np.float32([[[np.inf], [-1e30], [np.nan], [0]]])
    check("GridSample", [image, grid], [np.int32([[[0, 0, 0, 5]]])])
    check("GridSample", [image, grid], [np.int32([[[6, 4, 4, 5]]])], mode="nearest", padding_mode="border")


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 2, 4)])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(size, align_corners):
    check("AffineGrid", [noise(2, len(size) - 2, len(size) - 1), np.int64(size)], align_corners=align_corners)


REGIONS = np.float32([[0, 0, 9, 6], [2.2, 1.4, 2.5, 5.1], [-6, -4, 25, 3], [30, 30, 40, 40], [3, 3, 3, 3]])
IMAGES = np.int64([0, 1, 1, 0, 1])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(opset, mode, sampling_ratio):
    inputs = [IMAGE, REGIONS, IMAGES]
    check(
        "RoiAlign",
        inputs,
        opset=opset,
        mode=mode,
        sampling_ratio=sampling_ratio,
        output_height=2,
        output_width=3,
        spatial_scale=0.8,
    )


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(scale):
    check("MaxRoiPool", [IMAGE, np.float32(np.c_[IMAGES, REGIONS])], pooled_shape=[2, 3], spatial_scale=scale)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limits", [[], [3], [100, 0.3], [100, 0.1, 0.5], [-1, 0.5]])
def test_non_max_suppression(centred, limits):
    limits = [np.array([value], np.float32 if at else np.int64) for at, value in enumerate(limits)]
    inputs = [np.abs(noise(2, 40, 4)), noise(2, 3, 40).round(1), *limits]
    check("NonMaxSuppression", inputs, center_point_box=centred)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GridSample", [IMAGE, noise(2, 5, 6, 3)], {}, "shape"),
        ("GridSample", [IMAGE[:, :, :0], noise(2, 5, 6, 2)], {}, "empty"),
        ("AffineGrid", [noise(2, 2, 3), np.int64([3, 1, 4, 4])], {}, "shape"),
        ("RoiAlign", [IMAGE, REGIONS, IMAGES + 1], {}, "batch index 2"),
        ("RoiAlign", [IMAGE, REGIONS, IMAGES[1:]], {}, "shape"),
        ("RoiAlign", [IMAGE, REGIONS * 1e20, IMAGES], {}, "samples"),
        ("RoiAlign", [IMAGE, REGIONS, IMAGES], {"sampling_ratio": 2**40}, "samples"),
        ("MaxRoiPool", [IMAGE, np.float32([[np.nan, 0, 0, 1, 1]])], {"pooled_shape": [1, 1]}, "batch index"),
        ("NonMaxSuppression", [noise(1, 4, 4), noise(1, 1, 5)], {}, "shape"),
        ("NonMaxSuppression", [noise(1, 4, 4), noise(1, 1, 4), 1, np.float32(2)], {}, "must be 0 to 1"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    refused(op, inputs, message, **attributes)
