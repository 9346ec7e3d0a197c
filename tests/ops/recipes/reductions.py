"""Reductions, scans, sorting, norms and products."""

from support.recipe import Case, given, integers, normal, uniform

TIED = [[2.0, 0.0, 2.0, -1.0], [0.0, 0.0, 1.5, 1.5], [0.0, 0.0, 0.0, 0.0]]

CASES = [
    Case(
        "reductions",
        """
        sum(x, [0, -1], True)
        mean(x, 1)
        prod(x)
        logsumexp(x, [0, 2])
        trace(select(x, 0, 0))
        var(x, 1)
        var(x, unbiased=False, dim=[0, 2], keepdim=True)
        std(x, 2, correction=0.5)
        a, b = var_mean(x)
        c, d = std_mean(x, 0)
        cumsum(x, 1)
        cumprod(x, -1)
        logcumsumexp(x, 2)
        linalg.norm(x, 1, -1)
        norm(x, "fro", [0, 1])
        diff(x, 2, -1, x)
        diff(x, 0, -1, x)
        softmax(x, 1)
        softmin(x, 0)
        log_softmax(x, -1)
        sum(sum(x), 0)
        softmax(sum(x), 0)
        """,
        x=normal(2, 2, 3),
        wrt="x",
    ),
    Case(
        "reductions at ties and zeros",
        """
        amax(x, 1)
        amin(x, [0, 1], True)
        max(x)
        min(x)
        a, _a = max(x, 1)
        b, _b = min(x, 0, True)
        c, _c = cummax(x, 1)
        d, _d = cummin(x, 1)
        e, _e = sort(x, stable=True, dim=1, descending=True)
        prod(x, 1)
        prod(x + 1, 1)
        cumprod(x, 1)
        std(x, 1)
        linalg.vector_norm(x, dim=1)
        linalg.vector_norm(x, 1, 1)
        linalg.vector_norm(x, 3, 1, True)
        linalg.vector_norm(x, "inf", 1)
        linalg.vector_norm(x, 0.5, 1)
        norm(x)
        normalize(x, eps=0.1)
        cosine_similarity(x, x + 1, eps=0.1)
        """,
        x=given(TIED),
        wrt="x",
    ),
    Case(
        "positions, NaN and infinities",
        """
        a, ai = max(x, 1)
        b, bi = min(x, 1)
        c, ci = cummax(x, 1)
        d, di = cummin(x, 1)
        e, ei = sort(x, stable=True, dim=1)
        f, fi = sort(x, stable=True, dim=0, descending=True)
        g, _g = median(x, 1)
        h, i = aminmax(x, dim=1)
        argmax(x)
        argmin(x, 0, True)
        argsort(x, stable=True, dim=1)
        nansum(x, 1)
        nanmean(x, 1)
        logsumexp(x, 1)
        log_softmax(x, 1)
        any(x, 1)
        all(x)
        count_nonzero(x, 1)
        linalg.vector_norm(x, 0, 1)
        linalg.vector_norm(x, "-inf", 1)
        linalg.vector_norm(x, -1, 1)
        """,
        x=given([*TIED, [1.0, "nan", "inf", "nan"], ["-inf"] * 4, [1.0, "inf", "-inf", 0.0]]),
    ),
    Case(
        "empty rows",
        """
        prod(x, 1)
        logsumexp(x, 1)
        amax(x, 0)
        softmax(x, 1)
        cumsum(x, 1)
        norm(x)
        cat([x, x], 1)
        pad(x, [1, 1])
        linear(x, x)
        a, _a = sort(x)
        """,
        x=given([[], []]),
        wrt="x",
    ),
    Case(
        "order",
        """
        a, ai = topk(x, 2)
        b, bi = topk(x, 1, 0, False)
        c, ci = kthvalue(x, 2)
        d, di = median(x, 1, True)
        median(x)
        msort(x)
        _sorted, _order = sort(x)
        searchsorted(_sorted, x)
        searchsorted(x, x, side="right", sorter=_order)
        searchsorted(select(_sorted, 0, 0), x, right=True)
        bucketize(x, tensor([-1.0, 0.0, 0.5]), out_int32=True)
        _long, _places = sort(remainder(arange(1100) * step, 1009), stable=True, descending=True)
        dot(_places, arange(1100))
        narrow(_places, 0, 0, 8)
        top, _top = topk(sin(arange(1030.0) * step), 3)
        """,
        x=normal(2, 5),
        step=integers(300, 400),
    ),
    Case(
        "products",
        """
        matmul(v, v)
        matmul(batch, v)
        matmul(v, adjoint(batch))
        matmul(unsqueeze(batch, 1), adjoint(batch))
        linear(batch, m, sum(m, 1))
        linear(m, v)
        bilinear(m, t(narrow(t(m), 0, 0, 2)), adjoint(batch), sum(m, 1))
        mm(m, t(m))
        bmm(batch, adjoint(batch))
        mv(m, v)
        dot(v, v)
        inner(batch, m)
        outer(v, v)
        kron(m, v)
        cross(m, flip(m, [0]), 1)
        addmm(v, t(m), m, beta=0.5, alpha=2)
        addmv(v, t(m), sum(m, 1), beta=0)
        addr(v, v, v)
        baddbmm(sum(v), batch, adjoint(batch))
        addbmm(v, adjoint(batch), batch)
        tensordot(batch, m)
        tensordot(batch, m, [[2, 0], [1, 0]])
        matrix_power(mm(m, t(m)) * 0.3, 3)
        linalg.cross(m, m * m)
        linalg.vecdot(m, v)
        einsum("bij,kj->kbi", batch, m)
        einsum("iij->ji", batch)
        einsum("...j,j", batch, v)
        einsum("bij,j,kj->", batch, v, m)
        einsum("ja,ij", m, unsqueeze(sum(m, 1), 0))
        einsum("ij,ij->i", m, unsqueeze(v, 0))
        dist(m, v, 3)
        pairwise_distance(m, v)
        cdist(batch, m)
        """,
        batch=normal(2, 2, 3),
        m=normal(2, 3),
        v=normal(3),
        wrt="batch m v",
    ),
    Case(
        "normalisation",
        """
        layer_norm(x, [4, 2], bias=select(x, 0, 0))
        layer_norm(transpose(x, 1, 2), [4], w, b, 0.1)
        rms_norm(transpose(x, 1, 2), [4], w)
        group_norm(x, 2, w, b)
        instance_norm(x, weight=w, eps=0.1)
        batch_norm(x, None, None, w, b, True)
        batch_norm(x, detach(b), detach(square(w)), w, b)
        local_response_norm(x, 2, 0.5)
        """,
        x=normal(2, 4, 2),
        w=uniform(0.5, 2, 4),
        b=normal(4),
        wrt="x w b",
        wide=True,
    ),
    Case(
        "rows that are constant and far from zero",
        """
        _rows = expand(x, [3, 777])
        amax(abs(layer_norm(_rows, [777])), 1)
        amax(abs(batch_norm(t(_rows), None, None, training=True)), 0)
        var(_rows, 1)
        """,
        x=given([[100.1], [12345.678], [-1.1e9]]),
        wide=True,
        atol=0,
    ),
    Case(
        "classification",
        """
        cross_entropy(x, y)
        cross_entropy(x, y, weight=w, ignore_index=1, reduction="none", label_smoothing=0.2)
        cross_entropy(x, softmax(x * x, 1), weight=w, label_smoothing=0.1)
        cross_entropy(select(select(x, 0, 0), 1, 0), amax(y))
        nll_loss(x, y, weight=w, ignore_index=2)
        nll_loss(x, y, size_average=False)
        """,
        x=normal(2, 3, 2),
        y=given([[0, 1], [2, 2]], "int64"),
        w=uniform(0.5, 2, 3),
        wrt="x",
    ),
]
