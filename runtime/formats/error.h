// The exceptions that bad input and wrong calls raise.
#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace gradc::formats {

/// A fault in what the user gave. The message is for the user, and starts with the file where there is one.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A wrong call, as opposed to bad input.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Calls `action`, and puts `context` in front of any error that it raises.
template <typename Action>
auto within(const std::string &context, Action action) {
  try {
    return action();
  } catch (const Error &error) {
    throw Error(context + ": " + error.what());
  } catch (const std::bad_alloc &) {
    throw Error(context + ": out of memory");
  }
}

} // namespace gradc::formats
