from functools import partial

from support.recipe import Case, normal

double = partial(normal, dtype="float64")
SIZES = "input_size=2, hidden_size=3"

CASES = [
    Case(
        "layers",
        f"""
        rnn, rnn_h = nn.RNN(x, {SIZES}, nonlinearity='relu', bias=False, batch_first=True)
        both, both_h = nn.RNN(x, h, {SIZES}, bidirectional=True)
        gru, gru_h = nn.GRU(x, h, {SIZES}, num_layers=2, dropout=0.5)
        lstm, lstm_h, lstm_c = nn.LSTM(x, [h, c], {SIZES}, num_layers=2)
        deep, deep_h, deep_c = nn.LSTM(alone, {SIZES}, num_layers=2, bidirectional=True, proj_size=2, batch_first=True)
        once, once_h = nn.GRU(narrow(x, 0, 0, 1), {SIZES})
        grad(sum(sin(both)) + sum(sin(gru)) + sum(gru_h) + sum(lstm_c * lstm_h) + sum(sin(rnn)), x)
        dh, dc = grad(sum(sin(lstm)) + sum(sin(gru_h)), [h, c])
        """,
        x=normal(4, 2, 2),
        alone=normal(3, 2),
        h=normal(2, 2, 3),
        c=normal(2, 2, 3),
    ),
    Case(
        "cells",
        f"""
        nn.RNNCell(x, {SIZES})
        nn.RNNCell(x, h, {SIZES}, nonlinearity='relu', bias=False)
        nn.GRUCell(x, h, {SIZES})
        next_h, next_c = nn.LSTMCell(x, [h, c], {SIZES})
        lone_h, lone_c = nn.LSTMCell(select(x, 0, 0), {SIZES})
        rnn_tanh_cell(x, h, narrow(wi, 0, 0, 3), narrow(wh, 0, 0, 3))
        rnn_relu_cell(x, h, narrow(wi, 0, 0, 3), narrow(wh, 0, 0, 3))
        gru_cell(x, h, narrow(wi, 0, 0, 9), narrow(wh, 0, 0, 9), narrow(b, 0, 0, 9), narrow(b, 0, 3, 9))
        own_h, own_c = lstm_cell(x, [h, c], wi, wh, b, b)
        """,
        x=normal(2, 2),
        h=normal(2, 3),
        c=normal(2, 3),
        wi=normal(12, 2),
        wh=normal(12, 3),
        b=normal(12),
    ),
    Case(
        "derivatives of higher order",
        """
        _y, _h = gru(x, h, [wi, wh, b, b], True, 1, 0.0, False, False, True)
        _slope = grad(sum(sin(_y)), wh)
        second_x, second_w = grad(sum(sin(_slope)), [x, wh])
        jvp(_y, wh, cos(wh))
        jacobian(_h, x)
        jacobian(_y, h)
        jacobian(_y, x, batch_dims=1)
        hessian(sum(_h * _h), h)
        """,
        x=double(2, 3, 1),
        h=double(1, 2, 2),
        wi=double(6, 1),
        wh=double(6, 2),
        b=double(6),
        rtol=1e-10,
        atol=1e-11,
    ),
    Case(
        "training",
        f"""
        _lstm, _h, _c = nn.LSTM(x, {SIZES}, bidirectional=True, proj_size=1, batch_first=True)
        _gru, _g = nn.GRU(_lstm, {SIZES}, batch_first=True)
        _rnn, _r = rnn_tanh(_gru, _g, [w, w], False, 1, 0.0, True, False, True)
        loss = mse_loss(_rnn, target) + mean(_c)
        """,
        x=normal(2, 5, 2),
        target=normal(2, 5, 3),
        parameters={"w": {"shape": [3, 3], "value": [[0.5, -0.25, 0], [0.125, 0.75, -0.5], [0, 0.25, 0.5]]}},
        optimizer={"name": "SGD", "lr": 0.5},
        epochs=3,
    ),
]
