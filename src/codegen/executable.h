/// What the runtime needs to run a graph: kernels in order, and where each finds its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/ir.h"
#include "schedule/ir/matrix_product.h"
#include "schedule/schedule.h"

namespace frit::codegen {

/// One pointer that a kernel is given.
struct Binding {
  /// For Check it points at a CheckReport, which is zero before the run, and for Size at the
  /// int64 value of one of `Executable::sizes`.
  enum class Space : uint8_t { Input, Output, Arena, Check, Size };
  Space space = Space::Arena;
  /// Which input, output, check or size.
  int index = 0;
  /// From the first element, or from the start of the arena.
  Dim byte_offset = 0;
  /// Unless 0, a GPU kernel gets this many bytes from that address of the host, as the low bytes of
  /// a 64-bit parameter.
  int value_bytes = 0;
  /// Its place in the plan, unless it is a check or a size.
  int slot = schedule::kAbsent;
};

/// The bytes that a slot covers, counted as its bindings' offsets are.
struct SlotBytes {
  Dim begin = 0;
  Dim end = 0;
  bool is_written = false;
};

/// A kernel that meets a bad index fills this in, and goes on with the nearest valid one.
struct CheckReport {
  int64_t failed = 0;
  int64_t index = 0;
};

/// On a GPU it is `workers` blocks of `kernel.threads` threads, whose parameters are the
/// `arguments`. Its scratch is dynamic shared memory, unless the plan put that in the arena. Two
/// more parameters, which a kernel may ignore, give its address there or null, and the bytes for
/// each block.
struct Launch {
  Kernel kernel;
  /// A library runs this instead, on the arguments left, right, result and perhaps bias. The kernel
  /// is then only a name.
  std::optional<schedule::MatrixProduct> product = std::nullopt;
  std::vector<Binding> arguments;
  /// Independent of each other, and of about equal cost. Neighbours touch neighbouring memory.
  Dim tasks = 1;
  /// At most this many threads may run it at once, and 1 means that more would not pay.
  Dim workers = 1;
  schedule::Scratch scratch;
  /// Unless 0, it runs only once, and fills a new input of so many bytes: the next after the
  /// graph's and those of earlier such launches.
  int64_t folded_bytes = 0;
  /// These two are 0 where they depend on symbols.
  double bytes = 0;
  double flops = 0;
};

struct CheckDescription {
  /// The error reads "<op>: index <value> <complaint>", or for a value that is no index, which has
  /// no op, the complaint alone.
  std::string op;
  std::string complaint;
  /// The outputs whose values a failure spoils.
  std::vector<int> outputs;
};

/// What a check's complaint is made from.
struct CheckedRange {
  Dim extent;
  Dim span;
  /// Such as ", in attention (model.cpp:12)".
  std::string origin;
  /// For a value that is no index.
  std::shared_ptr<const std::string> message = nullptr;

  std::string complaint() const;
};

/// Its Dims are constants unless the graph has size symbols.
struct Executable {
  /// Each starts once the one before has ended.
  std::vector<Launch> launches;
  std::vector<CheckDescription> checks;
  /// For each check.
  std::vector<CheckedRange> checked_ranges;
  /// The symbolic Dims that kernels take as arguments.
  std::vector<Dim> sizes;
  /// For each output, the donated input whose memory it must be given, or kAbsent.
  std::vector<int> donors;
  Dim arena_bytes = 0;
  Dim arena_lower_bound = 0;
  /// If the arena is symbolic: for each slot, its offset there and its bytes.
  std::vector<std::pair<Dim, Dim>> temporaries = {};
  /// Only a checked run needs them, so `generate` leaves them out.
  std::vector<SlotBytes> slots = {};
};

/// Visits each of its Dims, always in the same order.
void for_each_dim(Executable& executable, const std::function<void(Dim&)>& visit);

Executable generate(const schedule::Schedule& schedule);
std::vector<SlotBytes> measure_slots(const schedule::Schedule& schedule);

}  // namespace frit::codegen
