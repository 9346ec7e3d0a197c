// Strict JSON, read in place and without the C library.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::formats {

/// After a fault it finds only the end of the text, so callers need ask `isBroken` just once.
class JsonScanner {
public:
  JsonScanner(char *begin, char *end) : next(begin), end(end) {}

  bool isBroken() const { return broken; }
  void finish() { expect(peek() == '\0' && next == end); }
  bool expect(bool holds);

  /// Calls `item` for each item between the brackets.
  template <typename Item>
  void each(char opening, char closing, Item item) {
    expect(take(opening));
    if (take(closing))
      return;
    do
      item();
    while (take(','));
    expect(take(closing));
  }

  const char *key();
  /// A NUL in it becomes a byte that UTF-8 never has, so that the text does not end there.
  const char *text();
  /// Reads a list of whole numbers, and returns how many there are.
  int64_t numbers(int64_t *list, int64_t most);
  /// Passes over `word` if that comes next.
  bool takeWord(const char *word);
  /// `depth` counts the lists and objects that the value is in.
  void skipValue(int depth);

private:
  char peek();
  bool take(char c);
  /// The same, where no space may come first.
  bool takeAdjacent(char c);
  uint8_t character();
  bool skipDigits();
  void skipNumber();
  uint32_t hexadecimal();
  uint32_t escaped();
  uint32_t encoded(uint8_t first);

  char *next, *end;
  bool broken = false;
};

} // namespace gradc::formats
