// Small pieces of text that the commands share.
#pragma once

#include "runtime/formats/spelling.h"

#include <string>
#include <utility>
#include <vector>

namespace gradc::runner {

using formats::didYouMean;

using Strings = std::vector<std::string>;
using Members = std::vector<std::pair<std::string, std::string>>;

[[gnu::format(printf, 1, 2)]] std::string format(const char *pattern, ...);
std::string join(const Strings &items, const std::string &separator = ", ");
/// `1 row`, `2 rows`
std::string counted(int64_t count, const std::string &noun);
/// `312 ns`, `1.25 s`, `2:05:09`
std::string durationText(double seconds);
/// `512 B`, `1.5 MiB`
std::string bytesText(double bytes);

/// The values and items are JSON text already.
std::string jsonObject(const Members &members);
std::string jsonList(const Strings &items);
std::string jsonNumber(double value);

/// Writes a line of results to standard output.
void printLine(const std::string &text);
/// Writes progress or an error to standard error.
void report(const std::string &text);

} // namespace gradc::runner
