// A run's curves as a picture.
#pragma once

#include "runtime/runner/position.h"

#include <string>

namespace gradc::runner {

/// An SVG file: the losses, and under them the accuracy if there is one. Its size does not grow with the history.
std::string plot(const History &history);

} // namespace gradc::runner
