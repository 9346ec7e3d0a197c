"""Views, assembly and indexing."""

from support.recipe import Case, given, integers, normal

CASES = [
    Case(
        "views",
        """
        reshape(x, [-1, 4])
        view_as(view(x, [12]), reshape_as(x, flatten(x, 1)))
        unflatten(ravel(x), 0, [3, -1])
        squeeze(unsqueeze(unsqueeze(v, -1), 0), 0)
        squeeze(atleast_3d(v))
        atleast_2d(atleast_1d(sum(v)))
        permute(x, [2, 0, 1])
        adjoint(transpose(x, 0, -1))
        movedim(x, [0, 1], [-1, 0])
        t(expand(v, [2, -1]))
        expand_as(broadcast_to(v, [1, 3]), select(x, 0, -1))
        left, right = broadcast_tensors(v, unsqueeze(v, 1))
        across, down = meshgrid([v, narrow(v, 0, -2, 2)], indexing="xy")
        diagonal(x, 1, 1, 2)
        diagonal(x, -1, 2, 0)
        diagonal(x, 5)
        flip(x, [0, 2])
        fliplr(flipud(x))
        rot90(x, 1, [1, 2])
        rot90(x, -1)
        rot90(x, 2)
        a, b = split(x, 2, -1)
        c, d = split(v, [1, 2])
        e, f = tensor_split(v, 2)
        g, h, i = tensor_split(v, [1, 7])
        j, k = chunk(v, 2)
        l, m = unbind(x, 1)
        p, q = hsplit(x, 2)
        r, s = vsplit(x, 2)
        n, o = split_with_sizes(v, [0, 3])
        pixel_shuffle(reshape(x, [4, 1, 3]), 2)
        pixel_unshuffle(reshape(x, [1, 2, 6]), 2)
        channel_shuffle(reshape(x, [1, 6, 2]), 2)
        """,
        x=normal(2, 2, 3),
        v=normal(3),
        wrt="x v",
    ),
    Case(
        "assembly",
        """
        cat([x, zeros([0]), x], -1)
        stack([v, v * 2], 1)
        hstack([v, v])
        vstack([x, v])
        dstack([v, v])
        column_stack([v, t(x)])
        repeat(v, [2, 2])
        tile(x, [2])
        repeat_interleave(x, 2, 0)
        repeat_interleave(v, 2)
        repeat_interleave(v, tensor([2, 0, 1]), output_size=3)
        block_diag(x, v)
        roll(x, 4)
        roll(x, [1, -1], [0, 1])
        pad(x, [1, -1, 0, 1], value=3)
        pad(x, [-3, 2])
        pad(x, [2, 1], mode="reflect")
        pad(x, [2, -1], mode="reflect")
        pad(unsqueeze(x, 0), [2, 0, 1, 1], mode="replicate")
        pad(unsqueeze(x, 0), [1, 3], mode="circular")
        select_scatter(x, v, 0, -1)
        slice_scatter(x, narrow(x, 1, 1, 2) * 3, 1, 0, 9, 2)
        tril(x)
        triu(x, 1)
        diag(v, -1)
        diag(x)
        diag_embed(narrow(x, 1, 0, 2), 1, 2, 0)
        """,
        x=normal(2, 3),
        v=normal(3),
        wrt="x v",
    ),
    Case(
        "lookups",
        """
        gather(x, 1, i)
        gather(x, 0, narrow(i, 0, 0, 1))
        take(x, i - 4)
        take_along_dim(x, narrow(i, 0, 0, 1), 1)
        take_along_dim(x, narrow(i, 0, 0, 1) - 2, 1)
        index_select(x, -1, rows)
        index_select(sum(x), 0, narrow(rows, 0, 2, 1))
        embedding(i, x, padding_idx=-1)
        embedding(i, x, scale_grad_by_freq=True)
        """,
        x=normal(3, 3),
        i=given([[2, 0], [1, 1]], "int64"),
        rows=given([2, 2, 0, 1], "int32"),
        wrt="x",
    ),
    Case(
        "updates",
        """
        _part = narrow(src, 1, 0, 2)
        scatter(x, 1, unique, _part)
        scatter(x, 0, i, 2.5)
        scatter_add(x, 1, i, _part)
        scatter_reduce(x, 1, i, _part, "prod")
        scatter_reduce(x, 1, i, _part, "amax")
        scatter_reduce(x, 1, i, _part, "amin", include_self=False)
        scatter_reduce(x, 1, i, _part, "mean")
        scatter_reduce(x, 1, i, _part, "mean", include_self=False)
        index_put(x, [select(unique, 0, 0), select(unique, 0, 1)], sum(src))
        index_put(x, [select(i, 0, 1)], src, True)
        index_put(x, [gt(x, 0)], sum(src))
        index_put(x, [gt(sum(x, 1), 0)], select(src, 0, 0))
        index_add(sum(x), 0, narrow(select(i, 0, 0), 0, 1, 1), sum(src))
        index_add(x, 0, select(i, 0, 1), src, alpha=2)
        masked_scatter(x, gt(x, 0), repeat(src, [2, 1]))
        index_copy(x, 0, select(unique, 0, 0), src)
        index_fill(x, 1, select(i, 0, 0) - 3, 4)
        """,
        x=normal(3, 3),
        src=given([[0.5, 0.0, 2.0], [-1.5, 0.0, 1.0]]),
        i=given([[2, 0], [1, 1]], "int64"),
        unique=given([[2, 0], [1, 2]], "int64"),
        wrt="x src",
    ),
    Case("one hot", "one_hot(i, 4)", i=integers(0, 4, 2, 3)),
]
