#include "ir/analysis/guards.h"

#include "ir/graph/tensor.h"

#include <cmath>

namespace gradc {
namespace {

thread_local GuardRecorder::Guards *recording = nullptr;

bool differ(double a, double b) { return a != b && !(std::isnan(a) && std::isnan(b)); }

bool holds(Guard few, int64_t fewSize, Guard many, int64_t manySize) {
  bool aVaries = differ(few.a, many.a), bVaries = differ(few.b, many.b);
  if (few.kind != many.kind || !(aVaries || bVaries))
    return few.kind == many.kind;
  auto slope = [&](double Guard::*operand) {
    return differ(few.*operand, many.*operand) ? (many.*operand - few.*operand) / (manySize - fewSize) : 0;
  };
  auto gapAt = [&](int64_t size) { return few.a - few.b + (slope(&Guard::a) - slope(&Guard::b)) * (size - fewSize); };
  switch (few.kind) {
  case Guard::comparison: return gapAt(1) * gapAt(maxElements) > 0 || (gapAt(1) == 0 && gapAt(maxElements) == 0);
  case Guard::bound: return gapAt(1) * gapAt(maxElements) >= 0;
  case Guard::quotient:
    return (!bVaries && std::fmod(slope(&Guard::a), few.b) == 0 && std::fmod(few.a, few.b) == 0) ||
           (std::fmod(few.a, few.b) == 0 && few.a * many.b == many.a * few.b);
  case Guard::product: return !(aVaries && bVaries);
  case Guard::other: return false;
  }
}

} // namespace

GuardRecorder::GuardRecorder(Guards &guards) : outer(recording, &guards) {}

void noteGuard(mlir::Location node, Guard guard) {
  if (recording)
    (*recording)[node].push_back(guard);
}

void noteGuard(Guard::Kind kind, double a, double b) { noteGuard(Scope::current().location, {kind, a, b}); }

mlir::LocationAttr findBrokenGuard(const GuardRecorder::Guards &few, int64_t fewSize, const GuardRecorder::Guards &many,
                                   int64_t manySize) {
  // A node with guards only at the small size was folded there, and its ops show in the other graph.
  for (const auto &[node, guards] : many)
    if (!llvm::equal(few.lookup(node), guards, [&](Guard a, Guard b) { return holds(a, fewSize, b, manySize); }))
      return node;
  return {};
}

} // namespace gradc
