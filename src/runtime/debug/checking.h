/// FRIT_CHECK, which does for generated code what a sanitizer does for compiled code.
///
/// Each kernel runs on copies of its slots and its scratch, which end where a page begins that
/// cannot be touched. Those of plain inputs cannot be written. The arena holds NaN wherever no
/// value lives.
#pragma once

#include <vector>

#include "runtime/exec/parallel_region.h"

namespace frit::runtime {

class CheckedRun {
 public:
  CheckedRun(const Program& program, const Frame& frame);

  /// Throws an InternalError for a fault that it can survive. Otherwise it names the kernel on
  /// stderr, and the process dies of SIGSEGV.
  void run(const Launch& launch) const;

 private:
  const Program& program_;
  Frame frame_;
  /// For each slot.
  std::vector<const Launch*> last_users_;
};

}  // namespace frit::runtime
