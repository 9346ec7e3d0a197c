#include "runtime/runner/train/ranks.h"

#include "runtime/core/usable_processors.h"
#include "runtime/runner/random.h"

#include <sys/sysinfo.h>

namespace gradc::runner {

Ranks::Ranks() {
  if (gradc_ranks_join)
    gradc_ranks_join(&place.index, &place.count, &neighbours);
}

void Ranks::leave() const {
  if (gradc_ranks_leave)
    gradc_ranks_leave();
}

int Ranks::fairThreads() const {
  return neighbours == 1 ? 0 : std::clamp(get_nprocs() / neighbours, 1, core::usableProcessors());
}

void Ranks::agreeOn(const std::string &description) const {
  size_t length = description.size();
  broadcast(&length, sizeof length);
  std::string leaders = description;
  leaders.resize(length);
  broadcast(leaders.data(), length);
  if (leaders != description)
    throw Error(format("every rank needs the same program, data and options, but rank 0 has %s, and rank %d has %s",
                       leaders.c_str(), place.index, description.c_str()));
}

void Ranks::startAlike(Model &model, Position &position) const {
  if (!several())
    return;
  position.forEachNumber([&](const char *, auto &number) { broadcast(&number, sizeof number); });
  broadcast(&position.shuffle, sizeof position.shuffle);
  for (const abi::State &state : program().states) {
    Array values = model.get(state.tensor);
    auto *copy = const_cast<std::byte *>(values.data.get());
    broadcast(copy, values.bytes());
    // The leader keeps the run's seed, so its state is a checkpoint that any number of ranks can go on from.
    if (!leads() && std::string_view(state.tensor.name) == abi::seedState)
      *reinterpret_cast<uint64_t *>(copy) = Random(position.seed, place.index).next();
    model.set(state.tensor, values);
  }
}

} // namespace gradc::runner
