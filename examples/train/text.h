#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <frit/tensor.h>

namespace train {

struct Text {
  /// The distinct characters in UTF-8, sorted.
  std::vector<std::string> vocabulary;
  /// The place in the vocabulary of each character of the text.
  std::vector<int32_t> tokens;
};

/// Reads a UTF-8 file of at least `shortest` characters. A byte order mark is dropped, and CRLF
/// becomes LF.
Text read_text(const std::string& path, int64_t shortest);

/// `rows` passages of `length` tokens each. They depend on the seed and the step alone, so a run
/// that is resumed sees the batches that it would have seen.
frit::Tensor draw_batch(const Text& text, int64_t rows, int64_t length, uint32_t seed,
                        int64_t step);

}  // namespace train
