#include "races.h"

namespace frit::simulator {
namespace {

uint64_t pair_of(int thread, size_t byte) { return byte << 16 | thread; }

}  // namespace

void RaceDetector::pass_barrier() {
  ++interval_;
  if (!repeats_.empty()) {
    repeats_.clear();
  }
}

RaceDetector::Use& RaceDetector::use_of(size_t byte) {
  Use& use = uses_[byte];
  if (use.interval != interval_) {
    use = {.interval = interval_};
  }
  return use;
}

int RaceDetector::read(int thread, size_t byte) {
  Use& use = use_of(byte);
  (use.reader == kNobody || use.reader == thread ? use.reader : use.other_reader) = thread;
  const bool is_settled =
      use.writer == kNobody || use.writer == thread || repeats_.contains(pair_of(thread, byte));
  return is_settled ? kNobody : use.writer;
}

int RaceDetector::write(int thread, size_t byte, bool changes) {
  Use& use = use_of(byte);
  if (use.writer == kNobody) {
    use.writer = thread;
  }
  if (!changes) {
    if (use.writer != thread) {
      repeats_.insert(pair_of(thread, byte));
    }
    return kNobody;
  }
  return use.writer != thread ? use.writer : use.reader != thread ? use.reader : use.other_reader;
}

}  // namespace frit::simulator
