#include "utf8.h"

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <utility>

#include <utf8proc.h>

namespace text {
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

/// utf8proc sorts a run of combining marks in quadratic time, so a piece ends within a run that is
/// far longer than any language has.
size_t length_of_piece(std::string_view text) {
  constexpr int kLongestRun = 128;
  size_t length = 0;
  for (int run = 0; length < text.size() && run < kLongestRun;) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(&text[length]), text.size() - length, &code);
    if (size < 0) {
      return text.size();
    }
    length += size;
    run = utf8proc_category_string(code)[0] == 'M' ? run + 1 : 0;
  }
  return length;
}

std::string compose_piece(std::string_view text) {
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) {
    throw std::runtime_error(size == UTF8PROC_ERROR_INVALIDUTF8 ? "the text is not valid UTF-8"
                                                                : utf8proc_errmsg(size));
  }
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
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

std::string composed(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = length_of_piece(text);
    result += compose_piece(text.substr(0, length));
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace text
