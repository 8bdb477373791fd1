#pragma once

#include <string>
#include <string_view>

namespace text {

/// Turns a stream of bytes into valid UTF-8. A token may end in the middle of a character, so an
/// unfinished character is held back. A broken one becomes one U+FFFD, as it does in transformers.
class Utf8Stream {
 public:
  /// The text that `bytes` completes.
  std::string push(std::string_view bytes);
  /// The text for a character that the stream left unfinished, if any.
  std::string finish();

 private:
  std::string unfinished_;
};

/// Unicode's normal form C, in which a letter and its accent are one character where they can be.
/// More than 128 marks in a row are put in order 128 at a time. Throws for invalid UTF-8.
std::string composed(std::string_view text);

}  // namespace text
