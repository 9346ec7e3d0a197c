// PTX decoded for execution on the CPU, one instruction at a time for the 32 threads of a warp.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace simulator {

class Memory;
struct Warp;
struct Instruction;

constexpr int warpSize = 32;
constexpr uint32_t allLanes = ~0U;

/// Something that a GPU would refuse, or whose result it would leave undefined.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A register in every lane. The halves lie apart so that 32-bit arithmetic vectorises.
struct alignas(64) Row {
  std::array<uint32_t, warpSize> low, high;
};

using Step = void (*)(Warp &, const Instruction &);

/// A collective waits for the whole warp, and a barrier for the whole block.
enum class Flow : uint8_t { next, branch, exit, collective, barrier };

struct Instruction {
  Step step = nullptr;
  Flow flow = Flow::next;
  /// A branch with a guard is taken where that predicate has the value `takenIf`.
  bool takenIf = true;
  int guard = -1;
  /// What an address adds to its register, or a branch's target.
  int64_t offset = 0;
  int line = 0;
  /// Rows, in the order of the text, with vectors spread out. Numbers have rows too.
  std::array<int, 14> operands = {};
};

/// The first rows of every kernel. Its parameters follow them.
enum FixedRow { threadRow, blockRow, carryRow, sinkRow, firstParameterRow };

struct Kernel {
  std::string name;
  std::vector<Instruction> instructions;
  int parameters = 0, rows = firstParameterRow;
  /// The row of each number.
  std::map<uint64_t, int> numbers;
  uint64_t localBytes = 0;
  unsigned maxThreads = 1024;
};

struct Module {
  /// 80 for PTX 8.0, and for sm_80.
  int version = 0, architecture = 0;
  std::map<std::string, Kernel> kernels;
};

Module parse(std::string_view ptx);

struct Launch {
  const Kernel *kernel;
  unsigned blocks, threads, sharedBytes;
  std::vector<uint64_t> arguments;
};

/// Its faults name the kernel, the line and the block.
void run(const Launch &launch, Memory &memory);

} // namespace simulator
