/// The random generator. Its state is a Philox key, and a counter that each draw advances.
#pragma once

#include <cstdint>

#include "api/tensor/scoped.h"
#include "graph/ir/node.h"

namespace frit::api {

struct GeneratorState {
  uint64_t key = 0;
  uint64_t counter = 0;
};

void seed_generator(uint64_t seed);
/// Reserves `count` counters of the process's generator, and returns where they start.
GeneratorState advance_generator(uint64_t count);

/// An int64 node of fresh random bits.
graph::NodeRef random_bits(const Shape& shape);

/// While one lives, this thread's generator state is placeholders, which each replay of the trace
/// fills from `advance_generator(drawn())`. So a replay gets the numbers that eager code would
/// have.
class TracedGenerator {
 public:
  TracedGenerator();
  /// Draws with `key`, from a counter of zero.
  explicit TracedGenerator(graph::NodeRef key);

  static bool is_active();
  const graph::NodeRef& key() const { return state_.value().key; }
  const graph::NodeRef& counter() const { return state_.value().counter; }
  const Dim& drawn() const { return state_.value().drawn; }

 private:
  friend graph::NodeRef random_bits(const Shape& shape);
  struct State {
    graph::NodeRef key;
    graph::NodeRef counter;
    Dim drawn;
  };

  Scoped<State> state_;
};

}  // namespace frit::api
