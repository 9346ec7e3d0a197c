#include "ir/ops/recurrent.h"

#include "ir/graph/loop.h"
#include "ir/ops/modules.h"
#include "ir/ops/random.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

namespace gradc {
namespace {

constexpr int64_t maxLayers = 1024;

enum class Kind { tanh, relu, gru, lstm };

Kind kindOf(nn::Squashing squashing) { return squashing == nn::Squashing::tanh ? Kind::tanh : Kind::relu; }
int64_t gateCount(Kind kind) { return kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1; }
TensorList listOf(Tensor state) { return state ? TensorList{state} : TensorList(); }

/// The weights of one layer in one direction. Its state is h, and for an LSTM also c.
struct Cell {
  Kind kind;
  Tensor inputWeight, hiddenWeight, inputBias, hiddenBias, projection;

  /// `given`, or zeros if it is empty, with `leading` before each state's own size.
  TensorList startingState(TensorList given, Dims leading, Tensor input) const {
    requireFloat(input);
    requireRank(hiddenWeight, 2, 2, "w_hh");
    int64_t hidden = hiddenWeight.size(0) / gateCount(kind);
    Shape sizes{projection ? hiddenWeight.size(1) : hidden};
    if (kind == Kind::lstm)
      sizes.push_back(hidden);
    if (!given.empty() && (given.size() != sizes.size() || !given.front() || !given.back()))
      fail("hx must be a list of two tensors, h and c");
    given.resize(sizes.size());
    for (auto [state, size] : llvm::zip_equal(given, sizes)) {
      Shape shape(leading);
      shape.push_back(size);
      state = state ? state : zeros(shape, input.dtype());
      requireShape(state, shape, &state == given.begin() ? "the hidden state" : "the cell state");
      requireSameType(input, state);
    }
    return given;
  }

  /// A GRU gates its hidden bias. Any other cell adds it to the first, and one sum is then the gradient of both.
  bool joinsBiases() const { return kind != Kind::gru && inputBias && hiddenBias; }

  /// The part of a step that needs no state.
  Tensor project(Tensor input) const {
    requireShape(inputWeight, {hiddenWeight.size(0), input.size(-1)}, "w_ih");
    if (!joinsBiases())
      return linear(input, inputWeight, inputBias);
    requireShape(inputBias, hiddenWeight.size(0), "b_ih");
    requireShape(hiddenBias, hiddenWeight.size(0), "b_hh");
    requireSameType(inputBias, hiddenBias);
    return linear(input, inputWeight, inputBias + hiddenBias);
  }

  TensorList step(Tensor projected, llvm::ArrayRef<Tensor> state) const {
    int64_t gates = gateCount(kind), hidden = state.back().size(-1);
    requireShape(hiddenWeight, {gates * hidden, state[0].size(-1)}, "w_hh");
    Tensor recurrent = linear(state[0], hiddenWeight, joinsBiases() ? Tensor() : hiddenBias);
    auto gate = [&](Tensor all, int64_t index) { return narrow(all, -1, index * hidden, hidden); };
    if (kind == Kind::gru) {
      Tensor reset = sigmoid(gate(projected, 0) + gate(recurrent, 0));
      Tensor update = sigmoid(gate(projected, 1) + gate(recurrent, 1));
      Tensor candidate = tanh(gate(projected, 2) + reset * gate(recurrent, 2));
      return {candidate + update * (state[0] - candidate)};
    }
    Tensor all = projected + recurrent;
    if (kind != Kind::lstm)
      return {kind == Kind::tanh ? tanh(all) : relu(all)};
    Tensor memory = sigmoid(gate(all, 1)) * state[1] + sigmoid(gate(all, 0)) * tanh(gate(all, 2));
    Tensor output = sigmoid(gate(all, 3)) * tanh(memory);
    if (!projection)
      return {output, memory};
    requireShape(projection, {state[0].size(-1), hidden}, "w_hr");
    return {linear(output, projection), memory};
  }

  TensorList once(Tensor input, TensorList state) const {
    requireRank(input, 1, 2);
    state = startingState(state, shapeOf(input.value()).drop_back(), input);
    return step(project(input), state);
  }

  /// The last state, and then h at each step.
  TensorList over(Tensor sequence, llvm::ArrayRef<Tensor> start, bool reverse) const {
    auto body = [&](llvm::ArrayRef<Tensor> state, llvm::ArrayRef<Tensor> slices) {
      llvm::SmallVector<Tensor> results = step(slices[0], state);
      results.push_back(results.front());
      return results;
    };
    return TensorList(buildLoop(sequence.size(0), reverse, start, project(sequence), body).getResults());
  }
};

struct Layers {
  Layers(int64_t count, bool bidirectional, bool batchFirst, double dropout)
      : count(count), directions(bidirectional ? 2 : 1), batchFirst(batchFirst) {
    requireRange(count, 1, "num_layers", maxLayers);
    requireFraction(dropout, "dropout");
  }

  /// The output, and then each last state. `between` is applied from one layer to the next.
  TensorList run(Tensor input, TensorList state, llvm::function_ref<Tensor(Tensor)> between) const {
    requireRank(input, 2, 3);
    auto turned = [&](Tensor x) { return batchFirst && input.rank() == 3 ? transpose(x, 0, 1) : x; };
    Tensor sequence = turned(input);
    if (sequence.size(0) == 0)
      fail("input is {0}, but a sequence needs at least one step", input);
    state = cells[0].startingState(state, Dims(resized(sequence, 0, cells.size())).drop_back(), input);

    llvm::SmallVector<TensorList, 2> ends(state.size());
    for (int64_t layer = 0; layer < count; ++layer) {
      sequence = layer > 0 ? between(sequence) : sequence;
      TensorList outputs;
      for (int64_t direction = 0; direction < directions; ++direction) {
        int64_t index = layer * directions + direction;
        TensorList start(llvm::map_range(state, [&](Tensor all) { return select(all, 0, index); }));
        TensorList results = cells[index].over(sequence, start, direction == 1);
        outputs.push_back(results.pop_back_val());
        for (auto [list, end] : llvm::zip_equal(ends, results))
          list.push_back(end);
      }
      sequence = cat(outputs, -1);
    }
    TensorList results{turned(sequence)};
    for (const TensorList &list : ends)
      results.push_back(stack(list));
    return results;
  }

  int64_t count, directions;
  bool batchFirst;
  std::vector<Cell> cells;
};

TensorList functional(Kind kind, Tensor input, TensorList state, TensorList params, bool biased, int64_t count,
                      double p, bool train, bool bidirectional, bool batchFirst) {
  Layers layers(count, bidirectional, batchFirst, p);
  size_t cells = count * layers.directions, usual = biased ? 4 : 2;
  bool projects = kind == Kind::lstm && params.size() == cells * (usual + 1);
  if ((!projects && params.size() != cells * usual) ||
      !llvm::all_of(params, [](Tensor t) { return static_cast<bool>(t); }))
    fail("params must be {0} tensors, {1} for each layer and direction", cells * usual, usual);
  for (llvm::ArrayRef<Tensor> own = params; !own.empty(); own = own.drop_front(usual + projects))
    layers.cells.push_back({kind, own[0], own[1], biased ? own[2] : Tensor(), biased ? own[3] : Tensor(),
                            projects ? own[usual] : Tensor()});
  return layers.run(input, state, [&](Tensor x) { return dropout(x, p, train); });
}

/// What a module's constructor says of its weights.
struct Module {
  Kind kind;
  int64_t inputs, hidden;
  bool biased;
  DType dtype;
  int64_t projected = 0;

  void check(Tensor input, int64_t rank) const {
    requireRank(input, rank - 1, rank);
    requireRange(hidden, 1, "hidden_size");
    requireRange(projected, 0, "proj_size", hidden - 1);
    requireFeatures(input, -1, inputs, "input_size");
  }

  int64_t outputs() const { return projected ? projected : hidden; }

  Cell declare(int64_t features, const std::string &suffix) const {
    auto own = [&](bool wanted, const char *name, Shape shape) {
      return wanted ? scaledParameter(name + suffix, shape, hidden, dtype) : Tensor();
    };
    int64_t rows = gateCount(kind) * hidden;
    return {kind,
            own(true, "weight_ih", {rows, features}),
            own(true, "weight_hh", {rows, outputs()}),
            own(biased, "bias_ih", {rows}),
            own(biased, "bias_hh", {rows}),
            own(projected > 0, "weight_hr", {projected, hidden})};
  }

  TensorList once(Tensor input, TensorList state) const {
    check(input, 2);
    return declare(inputs, "").once(input, state);
  }

  TensorList run(Tensor input, TensorList state, int64_t count, bool batchFirst, double p, bool bidirectional) const {
    check(input, 3);
    Layers layers(count, bidirectional, batchFirst, p);
    for (int64_t layer = 0; layer < count; ++layer)
      for (int64_t direction = 0; direction < layers.directions; ++direction)
        layers.cells.push_back(declare(layer == 0 ? inputs : layers.directions * outputs(),
                                       "_l" + std::to_string(layer) + (direction == 1 ? "_reverse" : "")));
    return layers.run(input, state, [&](Tensor x) { return nn::Dropout(x, p); });
  }
};

} // namespace

Tensor rnn_tanh_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh) {
  return Cell{Kind::tanh, w_ih, w_hh, b_ih, b_hh}.once(input, {hx})[0];
}

Tensor rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh) {
  return Cell{Kind::relu, w_ih, w_hh, b_ih, b_hh}.once(input, {hx})[0];
}

Tensor gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh) {
  return Cell{Kind::gru, w_ih, w_hh, b_ih, b_hh}.once(input, {hx})[0];
}

TensorList lstm_cell(Tensor input, TensorList hx, Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh) {
  return Cell{Kind::lstm, w_ih, w_hh, b_ih, b_hh}.once(input, hx);
}

TensorList rnn_tanh(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                    bool train, bool bidirectional, bool batch_first) {
  return functional(Kind::tanh, input, {hx}, params, has_biases, num_layers, dropout, train, bidirectional,
                    batch_first);
}

TensorList rnn_relu(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                    bool train, bool bidirectional, bool batch_first) {
  return functional(Kind::relu, input, {hx}, params, has_biases, num_layers, dropout, train, bidirectional,
                    batch_first);
}

TensorList gru(Tensor input, Tensor hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
               bool train, bool bidirectional, bool batch_first) {
  return functional(Kind::gru, input, {hx}, params, has_biases, num_layers, dropout, train, bidirectional, batch_first);
}

TensorList lstm(Tensor input, TensorList hx, TensorList params, bool has_biases, int64_t num_layers, double dropout,
                bool train, bool bidirectional, bool batch_first) {
  return functional(Kind::lstm, input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first);
}

TensorList nn::RNN(Tensor input, Tensor hx, int64_t input_size, int64_t hidden_size, int64_t num_layers,
                   Squashing nonlinearity, bool bias, bool batch_first, double dropout, bool bidirectional,
                   DType dtype) {
  return Module{kindOf(nonlinearity), input_size, hidden_size, bias, dtype}.run(input, listOf(hx), num_layers,
                                                                                batch_first, dropout, bidirectional);
}

TensorList nn::GRU(Tensor input, Tensor hx, int64_t input_size, int64_t hidden_size, int64_t num_layers, bool bias,
                   bool batch_first, double dropout, bool bidirectional, DType dtype) {
  return Module{Kind::gru, input_size, hidden_size, bias, dtype}.run(input, listOf(hx), num_layers, batch_first,
                                                                     dropout, bidirectional);
}

TensorList nn::LSTM(Tensor input, TensorList hx, int64_t input_size, int64_t hidden_size, int64_t num_layers, bool bias,
                    bool batch_first, double dropout, bool bidirectional, int64_t proj_size, DType dtype) {
  return Module{Kind::lstm, input_size, hidden_size, bias, dtype, proj_size}.run(input, hx, num_layers, batch_first,
                                                                                 dropout, bidirectional);
}

Tensor nn::RNNCell(Tensor input, Tensor hx, int64_t input_size, int64_t hidden_size, bool bias, Squashing nonlinearity,
                   DType dtype) {
  return Module{kindOf(nonlinearity), input_size, hidden_size, bias, dtype}.once(input, listOf(hx))[0];
}

Tensor nn::GRUCell(Tensor input, Tensor hx, int64_t input_size, int64_t hidden_size, bool bias, DType dtype) {
  return Module{Kind::gru, input_size, hidden_size, bias, dtype}.once(input, listOf(hx))[0];
}

TensorList nn::LSTMCell(Tensor input, TensorList hx, int64_t input_size, int64_t hidden_size, bool bias, DType dtype) {
  return Module{Kind::lstm, input_size, hidden_size, bias, dtype}.once(input, hx);
}

} // namespace gradc
