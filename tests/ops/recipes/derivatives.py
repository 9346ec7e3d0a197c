from functools import partial

from support.recipe import Case, integers, normal

double = partial(normal, dtype="float64")
PRECISE = {"rtol": 1e-10, "atol": 1e-11}

CASES = [
    Case(
        "perceptron",
        """
        _hidden = tanh(linear(x, w1, b))
        _y = linear(tanh(_hidden), w2)
        jacobian(_y, x)
        jacobian(_hidden, x)
        jacobian(_y, _hidden)
        jacobian(_y, w2)
        hessian(_y, x)
        hessian(sum(_y * _y), x)
        jvp(_y, x, v)
        jvp(jvp(_y, x, v), x, x)
        jvp(jacobian(_y, x), b, sin(b))
        jacobian(hessian(sum(_y), x), x)
        """,
        x=double(3),
        v=double(3),
        w1=double(5, 3),
        b=double(5),
        w2=double(2, 5),
        **PRECISE,
    ),
    Case(
        "through each kind of op, both ways",
        """
        _image = reshape(x, [1, 2, 3])
        _wide = cat([conv1d(_image, w, padding=1), max_pool1d(_image, 2, 1, 1), cumsum(flip(_image, [2]), 2)], 2)
        _mixed = softmax(layer_norm(transpose(_wide, 1, 2), [2], eps=0.5), 1)
        _y = scatter_add(sin(x), 0, places, index_select(flatten(_mixed), 0, picks) * gather(x, 0, places))
        jacobian(narrow(_y, 0, 1, 2), x)
        jacobian(cat([_y, amax(_mixed, [0, 1])]), x)
        jacobian(_y, w)
        hessian(logsumexp(_y, 0), x)
        jvp(_y, w, cos(w))
        """,
        x=double(6),
        w=double(2, 2, 2),
        places=integers(0, 6, 5),
        picks=integers(0, 22, 5),
        **PRECISE,
    ),
    Case(
        "odd ends",
        """
        jacobian(x, x)
        jacobian(y, x)
        jvp(y, x, x)
        jacobian(detach(x) * x, x)
        hessian(s * s * s, s)
        jacobian(x * s, s)
        jacobian(to(x, float64) * y, x)
        jacobian(to(y, float32) * sum(x), y)
        jvp(to(sin(x), float64), x, x)
        hessian(sum(x), x)
        """,
        x=normal(3),
        y=double(1),
        s=normal(),
    ),
    Case(
        "per sample",
        """
        _hidden = gelu(linear(x, w))
        _y = reshape(softmax(reshape(_hidden, [6, 2]), 1), [3, 4])
        jacobian(_y, x, batch_dims=1)
        jacobian(sum(_hidden, 1), x, batch_dims=1)
        hessian(_y, x, batch_dims=1)
        jacobian(tanh(x), x, batch_dims=2)
        # Samples that act on each other, whichever way the Jacobian is taken.
        jacobian(_y * sum(_hidden, 0), x, batch_dims=1)
        jacobian(cumsum(sum(_hidden, 1), 0), x, batch_dims=1)
        jacobian(flip(_hidden, [0]), x, batch_dims=1)
        jacobian(reshape(t(_hidden), [3, 4]), x, batch_dims=1)
        """,
        x=double(3, 2),
        w=double(4, 2),
        **PRECISE,
    ),
    Case(
        "training on a second derivative",
        """
        _u = nn.Linear(tanh(nn.Linear(x, in_features=2, out_features=5)), in_features=5, out_features=1)
        _curvature = hessian(_u, x, batch_dims=1)
        loss = mean(square(_curvature - 1)) + mean(square(jvp(_u, x, x) - _u))
        """,
        x=normal(4, 2),
        optimizer={"name": "SGD", "lr": 0.1},
        epochs=3,
    ),
]
