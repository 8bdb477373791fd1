/// The schedule that evaluating some tensors would get, for any target.
#pragma once

#include <string>
#include <vector>

#include "frit/tensor.h"
#include "schedule/schedule.h"

namespace frit::test {

/// Four threads and the default caches, so that the schedule does not depend on the host.
schedule::Target target_named(const std::string& cpu = "x86-64-v3");

schedule::Schedule schedule_of(const std::vector<Tensor>& tensors,
                               const schedule::Target& target = target_named(), bool fuse = true);

/// The bytes of the slots in the arena.
int64_t temporary_bytes(const schedule::Schedule& schedule);

}  // namespace frit::test
