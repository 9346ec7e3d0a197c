#include "runtime/runner/train/validation.h"

#include "runtime/runner/state.h"
#include "runtime/runner/train/stepper.h"

#include <cstring>
#include <zlib.h>

namespace gradc::runner {
namespace {

namespace place = abi::validate;

const abi::Entry &validateEntry() {
  if (const abi::Entry *entry = findTrainingEntry(abi::validateEntry))
    return *entry;
  throw Error("--validation needs a program that was compiled from the graph itself, and not from a dump of a stage");
}

std::vector<Input> readValidation(const Strings &data, const abi::Entry &entry, const std::vector<Input> &training) {
  // The graph's inputs come first in every entry point that trains.
  abi::Entry fromData = entry;
  fromData.inputs.size -= place::inputCount;
  return formats::within("--validation", [&] {
    std::vector<Input> given = readInputs(data, fromData, Missing::skip), inputs;
    bool anyCut = !std::ranges::all_of(training, isWhole);
    for (const abi::Tensor &tensor : fromData.inputs) {
      const Input &trained = training[inputs.size()];
      if (auto found = std::ranges::find(given, &tensor, &Input::tensor); found != given.end())
        inputs.push_back(*found);
      else if (anyCut && isWhole(trained) && !given.empty())
        inputs.push_back({&tensor, trained.array, trained.label});
      else
        return readInputs(data, fromData); // It words the error.
    }
    return inputs;
  });
}

} // namespace

Validation::Validation(Model &model, const Strings &data, const std::vector<Input> &training, const Ranks &ranks)
    : model(model), ranks(ranks), entry(validateEntry()), inputs(readValidation(data, entry, training)),
      call(model, entry), batches(call, inputs, ranks.shard()), outputs(call.outputs()) {
  if (batches.cuts() && batches.batchSize() != input(place::counts).elements())
    throw Error("--validation needs the rows to be counted by the dim 'batch', or by the graph's first input");
  *reinterpret_cast<double *>(call.input(input(place::scale))) = static_cast<double>(batches.batchSize()) / rows();
}

const abi::Tensor &Validation::input(place::Input which) const {
  return entry.inputs[entry.inputs.size - place::inputCount + which];
}

void Validation::count(int64_t rows) {
  const abi::Tensor &counts = input(place::counts);
  int64_t size = counts.elements(), counting = rows == batches.batchSize() ? size : rows;
  std::fill_n(std::fill_n(call.input(counts), counting, std::byte(1)), size - counting, std::byte(0));
  call();
  for (auto [from, to] : {std::pair(place::sumsAfter, place::sums), {place::maximaAfter, place::maxima}})
    std::memcpy(call.input(input(to)), outputs[from].array.data.get(), input(to).bytes());
}

std::optional<Scores> Validation::run() {
  auto totals = [&](place::Input which) {
    return std::span(reinterpret_cast<double *>(call.input(input(which))), input(which).elements());
  };
  std::span<double> sums = totals(place::sums), maxima = totals(place::maxima);
  std::ranges::fill(sums, 0);
  std::ranges::fill(maxima, -INFINITY);

  std::vector<NamedArray> carried = getState(model, Part::carried);
  int64_t step = 0;
  for (; step < batches.steps() && !stopRequested; ++step) {
    batches.feed(step);
    formats::within("--validation", [&] { count(batches.ownRows(step)); });
  }
  double unfinished = step < batches.steps();
  ranks.combine(&unfinished, 1, gradc_sum_float64);
  if (ranks.several() && unfinished == 0) {
    ranks.combine(sums.data(), std::ssize(sums), gradc_sum_float64);
    ranks.combine(maxima.data(), std::ssize(maxima), gradc_max_float64);
    count(0);
  }
  putState(model, Part::carried, carried);
  if (unfinished != 0)
    return std::nullopt;

  auto output = [&](place::Output which) { return formats::loadDouble(outputs[which].array, 0); };
  auto whole = [&](place::Output which) { return std::round(output(which) * rows() / batches.batchSize()); };
  Scores scores{output(place::loss), hasAccuracy() ? whole(place::correct) / whole(place::judged) : NAN};
  ranks.broadcast(&scores, sizeof scores);
  return scores;
}

uint32_t Validation::checksum() const {
  uLong crc = 0;
  for (const Input &input : inputs)
    crc = crc32_z(crc, reinterpret_cast<const Bytef *>(input.array.data.get()), input.array.bytes());
  return crc;
}

} // namespace gradc::runner
