#include "utf8.h"

#include <cstdint>
#include <utility>

namespace gpt2 {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

/// The length of the character that starts with this byte, or 0 if none does.
size_t length_from(uint8_t first) {
  if (first < 0x80) {
    return 1;
  }
  if (first < 0xC2 || first > 0xF4) {
    return 0;
  }
  return first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
}

/// The narrower ranges of a second byte rule out overlong forms, surrogates and anything above
/// U+10FFFF.
bool can_follow(std::string_view start, uint8_t byte) {
  const uint8_t low = start == "\xE0" ? 0xA0 : start == "\xF0" ? 0x90 : 0x80;
  const uint8_t high = start == "\xED" ? 0x9F : start == "\xF4" ? 0x8F : 0xBF;
  return low <= byte && byte <= high;
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!can_follow(unfinished_, byte)) {
      text += finish();
    }
    unfinished_ += byte;
    const size_t length = length_from(unfinished_.front());
    if (length == 0) {
      text += finish();
    } else if (length == unfinished_.size()) {
      text += std::exchange(unfinished_, {});
    }
  }
  return text;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement);
}

}  // namespace gpt2
