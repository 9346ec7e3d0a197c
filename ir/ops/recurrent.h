// Recurrent networks. A sequence runs on a loop, so its length does not change the size of the code.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// One step of a plain recurrent layer with tanh.
Tensor rnn_tanh_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih = {}, Tensor b_hh = {});
/// One step of a plain recurrent layer with relu.
Tensor rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih = {}, Tensor b_hh = {});
/// One step of a gated recurrent unit.
Tensor gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih = {}, Tensor b_hh = {});
/// One step of a long short-term memory: the next h and c.
TensorList lstm_cell(Tensor input, TensorList hx, Tensor w_ih, Tensor w_hh, Tensor b_ih = {}, Tensor b_hh = {});

/// `nn.RNN` with tanh, on `params` in the order of its state.
TensorList rnn_tanh(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                    bool train, bool bidirectional, bool batch_first);
/// `nn.RNN` with relu, on `params` in the order of its state.
TensorList rnn_relu(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                    bool train, bool bidirectional, bool batch_first);
/// `nn.GRU`, on `params` in the order of its state.
TensorList gru(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
               bool train, bool bidirectional, bool batch_first);
/// `nn.LSTM`, on `params` in the order of its state.
TensorList lstm(Tensor input, TensorList hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                bool train, bool bidirectional, bool batch_first);

namespace nn {

enum class Squashing { tanh, relu };

/// Plain recurrent layers: the output at each step, and the last h.
TensorList RNN(Tensor input, Tensor hx /*= {}*/, int64_t input_size, int64_t hidden_size, int64_t num_layers = 1,
               Squashing nonlinearity = Squashing::tanh, bool bias = true, bool batch_first = false, double dropout = 0,
               bool bidirectional = false, DType dtype = DType::float32);
/// Layers of gated recurrent units: the output at each step, and the last h.
TensorList GRU(Tensor input, Tensor hx /*= {}*/, int64_t input_size, int64_t hidden_size, int64_t num_layers = 1,
               bool bias = true, bool batch_first = false, double dropout = 0, bool bidirectional = false,
               DType dtype = DType::float32);
/// Layers of long short-term memory: the output at each step, and the last h and c. `hx` is the list [h, c].
TensorList LSTM(Tensor input, TensorList hx /*= {}*/, int64_t input_size, int64_t hidden_size, int64_t num_layers = 1,
                bool bias = true, bool batch_first = false, double dropout = 0, bool bidirectional = false,
                int64_t proj_size = 0, DType dtype = DType::float32);
/// One step of `nn.RNN`.
Tensor RNNCell(Tensor input, Tensor hx /*= {}*/, int64_t input_size, int64_t hidden_size, bool bias = true,
               Squashing nonlinearity = Squashing::tanh, DType dtype = DType::float32);
/// One step of `nn.GRU`.
Tensor GRUCell(Tensor input, Tensor hx /*= {}*/, int64_t input_size, int64_t hidden_size, bool bias = true,
               DType dtype = DType::float32);
/// One step of `nn.LSTM`: the next h and c.
TensorList LSTMCell(Tensor input, TensorList hx /*= {}*/, int64_t input_size, int64_t hidden_size, bool bias = true,
                    DType dtype = DType::float32);

} // namespace nn
} // namespace gradc
