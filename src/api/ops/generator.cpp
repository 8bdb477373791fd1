#include "api/ops/generator.h"

#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/support/locks.h"

namespace frit::api {
namespace {

GeneratorState generator;

}  // namespace

void seed_generator(uint64_t seed) {
  const auto lock = runtime::acquire(runtime::Lock::Generator);
  generator = {seed, 0};
}

GeneratorState advance_generator(uint64_t count) {
  const auto lock = runtime::acquire(runtime::Lock::Generator);
  return {generator.key, std::exchange(generator.counter, generator.counter + count)};
}

graph::NodeRef random_bits(const Shape& shape) {
  using graph::Op;
  graph::check_shape("random", shape, DType::Int64);
  const Dim count = shape.numel();
  graph::NodeRef key;
  graph::NodeRef first;
  if (auto* traced = Scoped<TracedGenerator::State>::innermost()) {
    key = traced->key;
    const Dim& drawn = traced->drawn;
    first = graph::elementwise(
        Op::Add, {traced->counter, drawn.is_constant() ? graph::constant(drawn, DType::Int64, true)
                                                       : graph::size(drawn)});
    traced->drawn += count;
  } else if (!count.is_constant()) {
    fail(
        "random: the shape {} is symbolic, so the draw needs a generator of its own: make a "
        "RandomKey first",
        shape);
  } else {
    const GeneratorState state = advance_generator(count.value());
    key = graph::constant(state.key, DType::Int64, true);
    first = graph::constant(state.counter, DType::Int64, true);
  }
  const graph::NodeRef offsets = graph::reshape(graph::iota(count), shape);
  return graph::elementwise(Op::Philox, {graph::elementwise(Op::Add, {offsets, first}), key});
}

TracedGenerator::TracedGenerator()
    : state_({graph::placeholder(DType::Int64, {}), graph::placeholder(DType::Int64, {})}) {}

TracedGenerator::TracedGenerator(graph::NodeRef key)
    : state_({std::move(key), graph::constant(uint64_t{0}, DType::Int64, true)}) {}

bool TracedGenerator::is_active() { return Scoped<State>::innermost() != nullptr; }

}  // namespace frit::api
