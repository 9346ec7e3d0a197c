// Where Winograd's method would show in a convolution's results, beyond rounding.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

/// Whether it matters to `entry` that equal windows give equal results. It does where it compares images, as for a
/// pooling's indices, and where it takes an image's gradient. A weight's gradient is the same whoever wins a tie.
bool showsTies(EntryOp entry);

/// For each of the `counts` tiles of `side` by `side` results, [n, x, y], whether it must be convolved directly.
Tensor unsafeTiles(ConvolveOp op, Dims counts, int64_t side, bool keepsTies);

} // namespace gradc
