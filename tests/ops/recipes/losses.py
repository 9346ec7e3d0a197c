"""Every loss, as a function and as a module."""

from support.recipe import Case, given, integers, normal, uniform

CASES = [
    Case(
        "regression",
        """
        mse_loss(x, y, weight=w)
        mse_loss(x, y, None, False)
        l1_loss(x, y, weight=w, reduction='sum')
        nn.SmoothL1Loss(x, y, beta=0.5, reduction='none')
        smooth_l1_loss(x, y, beta=0.0, size_average=False)
        nn.HuberLoss(x, y, delta=0.7)
        huber_loss(x, y, weight=w)
        nn.PoissonNLLLoss(x, counts, full=True)
        poisson_nll_loss(w, counts, log_input=False, reduction='none')
        nn.GaussianNLLLoss(x, y, w, full=True, eps=0.6)
        gaussian_nll_loss(x, y, rows, reduction='none')
        """,
        wrt="x y rows",
        x=normal(3, 4),
        y=normal(3, 4),
        w=uniform(0.2, 1, 3, 4),
        rows=uniform(0.5, 2, 3),
        counts=integers(0, 4, 3, 4, dtype="float32"),
    ),
    Case(
        "probabilities",
        """
        nn.BCELoss(p, q, weight=w)
        binary_cross_entropy(p, q, reduction='none')
        nn.BCEWithLogitsLoss(x, q, weight=w, pos_weight=w, reduction='sum')
        binary_cross_entropy_with_logits(x * 60, q, reduction='none')
        nn.KLDivLoss(x, q, reduction='batchmean')
        kl_div(x, q, log_target=True, reduction='none')
        nn.MultiLabelSoftMarginLoss(x, q, weight=w, reduction='none')
        nn.CrossEntropyLoss(x, classes, weight=w, label_smoothing=0.1)
        nn.NLLLoss(x, classes, ignore_index=1)
        """,
        wrt="x p q",
        wide=True,
        atol=1e-4,
        x=normal(3, 4),
        p=uniform(0.05, 0.95, 3, 4),
        q=uniform(0.05, 0.95, 3, 4),
        w=uniform(0.5, 2, 4),
        classes=given([3, 1, 0], "int64"),
    ),
    Case(
        "edges",
        """
        saturated = binary_cross_entropy(p, q, reduction='none')
        grad(sum(saturated), p)
        kl_div(p, q, reduction='none')
        grad(sum(grad(smooth_l1_loss(p, q), p)), p)
        grad(sum(grad(binary_cross_entropy_with_logits(p, q), p)), p)
        grad(l1_loss(p, q), p)
        grad(hinge_embedding_loss(p, q * 2 - 1), p)
        mse_loss(narrow(p, 0, 0, 0), narrow(q, 0, 0, 0))
        mse_loss(half(p), half(q))
        """,
        p=given([0, 0, 1, 1, 1e-20, 0.5]),
        q=given([0, 1, 0, 1, 1, 0.5]),
    ),
    Case(
        "margins",
        """
        nn.SoftMarginLoss(select(a, 1, 0), detach(signs))
        nn.HingeEmbeddingLoss(select(a, 1, 0), signs, margin=0.4, reduction='none')
        nn.CosineEmbeddingLoss(a, b, signs, margin=-0.3, reduction='none')
        cosine_embedding_loss(select(a, 0, 0), select(b, 0, 0), select(signs, 0, 0))
        nn.MarginRankingLoss(select(a, 1, 0), select(b, 1, 0), signs, margin=0.5)
        nn.MultiMarginLoss(a, classes, margin=0.7, reduction='none')
        multi_margin_loss(select(a, 0, 1), select(classes, 0, 1), p=2, reduction='none')
        nn.MultiLabelMarginLoss(a, labels, reduction='none')
        multilabel_margin_loss(select(a, 0, 1), select(labels, 0, 1))
        nn.TripletMarginLoss(a, b, c, p=1.0, swap=True, reduction='none')
        nn.TripletMarginWithDistanceLoss(a, b, c, margin=2.0)
        """,
        wrt="a b c",
        a=normal(4, 3),
        b=normal(4, 3),
        c=normal(4, 3),
        signs=given([1, -1, -1, 1]),
        classes=integers(0, 3, 4),
        labels=given([[2, -1, 0], [0, 2, -1], [-1, 1, 1], [1, 1, 0]], "int64"),
    ),
]
