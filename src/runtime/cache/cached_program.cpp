#include "runtime/cache/cached_program.h"

#include <algorithm>

namespace frit::runtime {
namespace {

graph::Bits bits_at(const Capture& capture, int place) {
  return capture.constants()[place]->attributes.bits;
}

}  // namespace

CachedProgram::CachedProgram(const Capture& capture, const CachedProgram* earlier)
    : arguments(earlier != nullptr ? earlier->arguments : capture.varying_constants()) {
  if (earlier != nullptr) {
    for (const auto& [place, bits] : earlier->compiled_in) {
      if (bits_at(capture, place) != bits) {
        arguments.push_back(place);
      }
    }
    std::ranges::sort(arguments);
  }
  for (int place = 0; place < std::ssize(capture.constants()); ++place) {
    if (!std::ranges::binary_search(arguments, place)) {
      compiled_in.emplace_back(place, bits_at(capture, place));
    }
  }
}

bool CachedProgram::has_constants_of(const Capture& capture) const {
  return std::ranges::all_of(compiled_in, [&](const std::pair<int, graph::Bits>& constant) {
    return bits_at(capture, constant.first) == constant.second;
  });
}

}  // namespace frit::runtime
