#include "runtime/core/model.h"

using namespace gradc::abi;

namespace gradc::core {
namespace {

/// What does not fit is dropped.
struct Writer {
  [[gnu::noinline]] void character(char c) {
    if (next != last)
      *next++ = c;
  }
  [[gnu::noinline]] void text(const char *text) {
    while (*text)
      character(*text++);
  }
  [[gnu::noinline]] void digits(uint64_t value) {
    if (value >= 10)
      digits(value / 10);
    character('0' + value % 10);
  }
  void number(int64_t value) {
    text(value < 0 ? "-" : "");
    digits(value < 0 ? -static_cast<uint64_t>(value) : value);
  }

  char *next, *last;
};

} // namespace

void setError(Model *model, const char *format, const Piece *pieces) {
  Writer out{model->message, model->message + sizeof model->message - 1};
  for (; *format; ++format) {
    if (*format != '%') {
      out.character(*format);
      continue;
    }
    const Piece &piece = *pieces++;
    if (piece.kind == Piece::Kind::text)
      out.text(piece.text);
    else if (piece.kind == Piece::Kind::number)
      out.number(piece.number);
    else
      for (const int64_t &number : *piece.numbers) {
        out.text(&number == piece.numbers->begin() ? "" : ", ");
        out.number(number);
      }
  }
  *out.next = '\0';
  model->error = model->message;
}

} // namespace gradc::core

const char *gradc_error(const Model *model) { return model ? model->error : gradc_status_message(outOfMemory); }

const char *gradc_status_message(int status) {
  switch (status) {
  case ok: return "success";
  case checkFailed: return "a run-time check failed";
  case badArgument: return "bad argument";
  case outOfMemory: return "out of memory";
  case deviceFailed: return "the GPU or its driver is missing, or has failed";
  case unsupportedProcessor: return "this processor lacks instructions that the model needs";
  case fileFailed: return "a file could not be read or written, or does not fit the model";
  default: return "unknown status";
  }
}
