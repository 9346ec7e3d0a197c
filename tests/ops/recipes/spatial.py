"""Convolution, pooling and resizing."""

from support.recipe import Case, integers, normal

CASES = [
    Case(
        "convolution in one dimension",
        """
        conv1d(x, w, b, 2, 3, 2)
        conv1d(select(x, 0, 0), w, padding="same")
        conv1d(x, reshape(w, [4, 1, 2]), stride=3, groups=2)
        conv_transpose1d(x, w, b, 3, 2, 1, 1, 2)
        conv_transpose1d(x, w, groups=2)
        """,
        x=normal(2, 2, 5),
        w=normal(2, 2, 2),
        b=normal(2),
        wrt="x w b",
    ),
    Case(
        "convolution in two and three dimensions",
        """
        conv2d(x, w, None, [2, 1], [1, 0], [1, 2])
        conv2d(x, reshape(w, [2, 1, 3, 4]), padding="same", groups=2)
        conv_transpose2d(x, w, None, [1, 2], [1, 3])
        conv3d(unsqueeze(x, 0), reshape(w, [2, 1, 2, 2, 3]), stride=[1, 2, 1])
        conv_transpose3d(x, reshape(w, [1, 2, 2, 2, 3]), padding=[0, 1, 2])
        _patches = unfold(x, [2, 3], 1, [1, 0], [2, 1])
        sum(_patches, 2)
        fold(_patches, [3, 4], [2, 3], 1, [1, 0], [2, 1])
        """,
        x=normal(1, 2, 3, 4),
        w=normal(2, 2, 3, 2),
        wrt="x w",
    ),
    Case(
        "pooling",
        """
        _image = float(ties) + x * 0
        _row = reshape(_image, [1, 20])
        _volume = reshape(x, [1, 2, 2, 5])
        max_pool2d(_image, 2)
        max_pool2d(_image, 3, 2, 1, ceil_mode=True)
        max_pool1d(_row, 3, 2, 1, 2)
        max_pool1d(_row, 18, 1)
        max_pool3d(_volume, [1, 2, 2], 1)
        avg_pool2d(x, 2, ceil_mode=True)
        avg_pool2d(x, 3, 2, 1, True, False)
        avg_pool2d(x, 3, [3, 2], 1, True)
        avg_pool2d(x, 2, 3, divisor_override=3)
        avg_pool1d(flatten(x, 1), 4, 3)
        avg_pool3d(_volume, 2)
        lp_pool1d(x, 2, 2)
        lp_pool2d(x, 4, 3, 2, True)
        adaptive_avg_pool2d(x, 1)
        adaptive_avg_pool2d(x, [2, 3])
        adaptive_avg_pool1d(x, 7)
        adaptive_avg_pool3d(_volume, [1, 2, 2])
        adaptive_max_pool2d(_image, [2, 3])
        adaptive_max_pool1d(_row, 4)
        adaptive_max_pool3d(_volume, 2)
        """,
        x=normal(1, 4, 5),
        ties=integers(0, 3, 1, 4, 5),
        wrt="x",
    ),
    Case(
        "where pooling finds its maxima",
        """
        a, ai = max_pool1d_with_indices(select(x, 0, 0), 2)
        b, bi = max_pool2d_with_indices(x, 3, 2, 1)
        d, di = max_pool2d(x, 2, return_indices=True)
        e, ei = adaptive_max_pool2d(x, [2, 3], True)
        c, ci = max_pool3d_with_indices(unsqueeze(x, 0), 2, ceil_mode=True)
        """,
        x=integers(-2, 1, 2, 3, 5, dtype="float32"),
    ),
    Case(
        "sampling",
        """
        _grid = affine_grid(theta, [1, 2, 2, 3])
        affine_grid(theta, [1, 2, 1, 2], True)
        grid_sample(x, _grid)
        grid_sample(x, _grid, "nearest", "border")
        grid_sample(x, _grid * 3, padding_mode="reflection", align_corners=True)
        grid_sample(unsqueeze(x, 0), reshape(theta, [1, 1, 2, 1, 3]), padding_mode="reflection")
        """,
        x=normal(1, 2, 2, 3),
        theta=normal(1, 2, 3),
        wrt="x theta",
    ),
    Case(
        "resizing",
        """
        _row = reshape(x, [1, 1, 6])
        interpolate(x, scale_factor=2)
        interpolate(_row, scale_factor=1.7)
        interpolate(_row, 4, mode="nearest-exact")
        interpolate(_row, 4, mode="area")
        interpolate(_row, scale_factor=1.7, mode="linear")
        interpolate(_row, scale_factor=1.7, mode="linear", recompute_scale_factor=True)
        interpolate(x, [3, 5], mode="bilinear", align_corners=True)
        interpolate(x, [1, 4], mode="bilinear")
        interpolate(x, [3, 4], mode="bicubic")
        interpolate(x, [7, 2], mode="bilinear", antialias=True)
        interpolate(x, scale_factor=[0.6, 1.4], mode="bicubic", antialias=True)
        interpolate(x, [2, 2], mode="bilinear", antialias=True, align_corners=True)
        interpolate(unsqueeze(x, 0), [2, 3, 2], mode="trilinear")
        interpolate(x, scale_factor=[1.4, 2.3])
        interpolate(_row, scale_factor=1.15, mode="linear")
        interpolate(x, scale_factor=[1.4, 1.7], mode="bilinear")
        """,
        x=normal(1, 1, 2, 3),
        wrt="x",
    ),
]
