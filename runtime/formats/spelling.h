// Help with a misspelt word, for the compiler and for executables.
#pragma once

#include <span>
#include <string>

namespace gradc::formats {

/// "; did you mean 'x'?" for the nearest of `candidates`, or nothing if none is near.
std::string didYouMean(std::string_view word, std::span<const std::string> candidates);

} // namespace gradc::formats
