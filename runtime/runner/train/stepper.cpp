#include "runtime/runner/train/stepper.h"

namespace gradc::runner {
namespace {

constexpr int64_t cacheLine = 64;

/// Adds up `message`, and returns whether any rank has set the flag at its end.
template <typename T>
bool sumWithFlag(const Ranks &ranks, std::byte *message, int64_t bytes, bool flag) {
  auto *values = reinterpret_cast<T *>(message);
  int64_t count = bytes / sizeof(T);
  values[count - 1] = flag;
  ranks.combine(values, count, std::is_same_v<T, float> ? gradc_sum_float32 : gradc_sum_float64);
  return values[count - 1] != 0;
}

} // namespace

const abi::Entry &Stepper::entryFor(const Ranks &ranks) {
  const abi::Entry &fused = findEntry("train_step");
  return ranks.several() ? *findTrainingEntry(abi::rankGradientsEntry) : fused;
}

Stepper::Stepper(Model &model, const std::vector<Input> &inputs, const Ranks &ranks)
    : ranks(ranks), call(model, entryFor(ranks)), data(call, inputs, ranks.shard()) {
  if (ranks.several()) {
    const abi::Entry &first = entryFor(ranks);
    apply.emplace(model, *findTrainingEntry(abi::rankApplyEntry));
    std::vector<int64_t> offsets;
    for (const abi::Tensor &tensor : first.outputs) {
      offsets.push_back(messageBytes);
      messageBytes += (tensor.bytes() + cacheLine - 1) / cacheLine * cacheLine;
    }
    messageBytes += abi::sizeOf(first.outputs[0].dtype);
    message = formats::allocate(messageBytes);
    std::fill_n(message.get(), messageBytes, std::byte());
    for (size_t i = 0; i < offsets.size(); ++i) {
      formats::Buffer place(message, message.get() + offsets[i]);
      call.bind(first.inputs.size + i, place);
      apply->bind(i, place);
    }
  }
  loss = (apply ? *apply : call).outputs()[0].array;
}

void Stepper::stepTogether() {
  call.start();
  call.finish();
  auto sum = loss.element == formats::Element::float32 ? sumWithFlag<float> : sumWithFlag<double>;
  stopAgreed = sum(ranks, message.get(), messageBytes, stopRequested);
  (*apply)();
}

double Stepper::probe(int64_t step) {
  feed(step);
  call.start();
  call.finish();
  return formats::loadDouble(call.outputs()[0].array, 0);
}

} // namespace gradc::runner
