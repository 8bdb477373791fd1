/// Speed and perplexity, measured so that the figures compare with those of llama.cpp's tools.
#pragma once

#include <cstdint>
#include <filesystem>

#include "load.h"

namespace chat {

/// Prints the speeds of reading a prompt and of decoding, each after `depth` tokens, as the mean of
/// five runs that follow a warm-up. The tokens are random, so nothing is sampled. A count of zero
/// leaves its line out.
void print_speeds(Checkpoint checkpoint, int64_t prompt, int64_t decoded, int64_t depth);

/// Cuts the file's tokens into whole chunks of `context`, reads each from an empty cache, and
/// scores what the second half of each predicts.
double perplexity(Loaded loaded, const std::filesystem::path& file, int64_t context);

}  // namespace chat
