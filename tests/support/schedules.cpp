#include "support/schedules.h"

#include "api/tensor/handle.h"
#include "codegen/cpu/llvm/compile.h"
#include "runtime/eager/capture.h"
#include "schedule/debug/verify.h"

namespace frit::test {

schedule::Target target_named(const std::string& cpu) {
  schedule::Target target = codegen::cpu::describe_target(cpu);
  target.threads = 4;
  return target;
}

schedule::Schedule schedule_of(const std::vector<Tensor>& tensors, const schedule::Target& target,
                               bool fuse) {
  std::vector<graph::Node*> roots;
  roots.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    roots.push_back(&api::peek(tensor));
  }
  const runtime::Capture capture(roots, tensors[0].device(), runtime::Capture::Purpose::Explain,
                                 runtime::Keep::Updates);
  return schedule::make_schedule(capture.to_graph(capture.varying_constants()), target, fuse,
                                 schedule::verify);
}

int64_t temporary_bytes(const schedule::Schedule& schedule) {
  int64_t bytes = 0;
  for (const schedule::Slot& slot : schedule.plan.slots) {
    bytes += slot.is_temporary() ? slot.bytes.value() : 0;
  }
  return bytes;
}

}  // namespace frit::test
