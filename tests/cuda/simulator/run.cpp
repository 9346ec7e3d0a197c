// Runs the blocks of a launch one by one, and a block's warps in turn from one barrier to the next.
#include "tests/cuda/simulator/warp.h"

#include <algorithm>

namespace simulator {
namespace {

/// Lanes of one warp that are at the same instruction.
struct Path {
  int64_t position;
  uint32_t lanes;
};

class Runner {
public:
  Runner(const Launch &launch, Memory &memory)
      : launch(launch), code(launch.kernel->instructions), localBytes((launch.kernel->localBytes + 15) / 16 * 16),
        block{memory, Region(0, launch.sharedBytes), Region(0, localBytes * launch.threads), localBytes} {
    // Kept between launches, since clearing it would take longer than a small kernel does.
    static std::vector<Row> rows;
    size_t count = (launch.threads + warpSize - 1) / warpSize;
    rows.resize(std::max(rows.size(), count * launch.kernel->rows));
    for (unsigned i = 0; i < count; ++i)
      setUp(warps.emplace_back(Warp{&block, &rows[i * launch.kernel->rows], i * warpSize, allLanes}));
  }

  void run() {
    block.global.startLaunch();
    for (unsigned index = 0; index < launch.blocks; ++index) {
      try {
        runBlock(index);
      } catch (const Fault &fault) {
        throw Fault("kernel " + launch.kernel->name + ", PTX line " + std::to_string(code[position].line) + ", block " +
                    std::to_string(index) + ": " + fault.what());
      }
    }
  }

private:
  static constexpr int64_t exited = -1;

  static void fill(Warp &warp, int row, uint64_t value) {
    warp.rows[row].low.fill(value);
    warp.rows[row].high.fill(value >> 32);
  }

  void setUp(Warp &warp) {
    assign<uint32_t>(warp, threadRow, [&](int lane) { return warp.firstThread + lane; });
    for (size_t i = 0; i < launch.arguments.size(); ++i)
      fill(warp, firstParameterRow + i, launch.arguments[i]);
    for (auto [number, row] : launch.kernel->numbers)
      fill(warp, row, number);
  }

  void runBlock(unsigned index) {
    block.global.startBlock();
    for (Warp &warp : warps)
      fill(warp, blockRow, index);
    for (int64_t start = 0;;) {
      block.global.startInterval(launch.threads);
      int64_t barrier = runWarp(warps.front(), start);
      for (Warp &warp : std::span(warps).subspan(1))
        if (int64_t other = runWarp(warp, start); other != barrier)
          unreached(std::max(barrier, other));
      if (barrier == exited)
        return;
      start = barrier + 1;
    }
  }

  /// Returns the barrier at which the warp waits, or `exited`. The path that is furthest behind goes first, so that
  /// paths which have diverged meet again.
  int64_t runWarp(Warp &warp, int64_t start) {
    uint32_t lanes = allLanes >> (warpSize - std::min<unsigned>(warpSize, launch.threads - warp.firstThread));
    paths = {{start, lanes}};
    while (!paths.empty()) {
      auto path = std::ranges::find_if(paths, [&](Path each) { return code[each.position].flow < Flow::collective; });
      if (path == paths.end()) {
        path = paths.begin();
        bool isBarrier = code[path->position].flow == Flow::barrier;
        if (path->lanes != (isBarrier ? lanes : allLanes))
          unreached(path->position);
        if (isBarrier)
          return path->position;
      }
      position = path->position;
      warp.active = path->lanes;
      path = paths.erase(path);
      advance(warp, path == paths.end() ? code.size() : path->position);
    }
    return exited;
  }

  /// Runs the active lanes until they branch, wait, exit or come to `end`.
  void advance(Warp &warp, int64_t end) {
    const Instruction *instruction = &code[position];
    if (instruction->flow == Flow::exit)
      return;
    if (instruction->flow == Flow::branch) {
      uint32_t taken = warp.active & guardedLanes(warp, *instruction);
      join({instruction->offset, taken});
      return join({position + 1, warp.active & ~taken});
    }
    do {
      instruction->step(warp, *instruction);
      ++instruction;
    } while (++position != end && instruction->flow == Flow::next);
    join({position, warp.active});
  }

  static uint32_t guardedLanes(const Warp &warp, const Instruction &branch) {
    if (branch.guard < 0)
      return allLanes;
    uint32_t lanes = 0;
    for (int lane = 0; lane < warpSize; ++lane)
      lanes |= uint32_t{get<bool>(warp.rows[branch.guard], lane)} << lane;
    return branch.takenIf ? lanes : ~lanes;
  }

  void join(Path path) {
    if (path.lanes == 0)
      return;
    auto place = std::ranges::lower_bound(paths, path.position, {}, &Path::position);
    if (place != paths.end() && place->position == path.position)
      place->lanes |= path.lanes;
    else
      paths.insert(place, path);
  }

  [[noreturn]] void unreached(int64_t where) {
    position = where;
    throw Fault(code[where].flow == Flow::barrier ? "not every thread of the block reaches this barrier"
                                                  : "not every thread of the warp reaches this instruction");
  }

  const Launch &launch;
  const std::vector<Instruction> &code;
  uint64_t localBytes;
  Block block;
  std::vector<Warp> warps;
  /// Those of the running warp, by position.
  std::vector<Path> paths;
  int64_t position = 0;
};

} // namespace

void run(const Launch &launch, Memory &memory) { Runner(launch, memory).run(); }

} // namespace simulator
