#include "api/generator.h"

#include "graph/build.h"
#include "graph/fail.h"
#include "graph/shape.h"
#include "runtime/locks.h"

namespace frit::api {
namespace {

StreamPosition generator;
thread_local TracedStream* traced_stream = nullptr;

}  // namespace

void seed_generator(uint64_t seed) {
  const auto lock = runtime::acquire(runtime::Lock::Generator);
  generator = {seed, 0};
}

StreamPosition advance_generator(uint64_t count) {
  const auto lock = runtime::acquire(runtime::Lock::Generator);
  return {generator.key, std::exchange(generator.counter, generator.counter + count)};
}

graph::NodeRef random_bits(const Shape& shape) {
  using graph::Op;
  graph::check_shape("random", shape, DType::Int64);
  const Dim count = shape.numel();
  graph::NodeRef key;
  graph::NodeRef first;
  if (traced_stream != nullptr) {
    key = traced_stream->key_;
    const Dim& drawn = traced_stream->drawn_;
    first = graph::elementwise(
        Op::Add,
        {traced_stream->counter_,
         drawn.is_constant() ? graph::constant(drawn, DType::Int64, true) : graph::size(drawn)});
    traced_stream->drawn_ += count;
  } else if (!count.is_constant()) {
    fail(
        "random: the shape {} is symbolic, so the draw needs a stream of its own: make a RandomKey "
        "first",
        shape);
  } else {
    const StreamPosition position = advance_generator(count.value());
    key = graph::constant(position.key, DType::Int64, true);
    first = graph::constant(position.counter, DType::Int64, true);
  }
  const graph::NodeRef offsets = graph::reshape(graph::iota(count), shape);
  return graph::elementwise(Op::Philox, {graph::elementwise(Op::Add, {offsets, first}), key});
}

TracedStream::TracedStream()
    : key_(graph::placeholder(DType::Int64, {})),
      counter_(graph::placeholder(DType::Int64, {})),
      outer_(std::exchange(traced_stream, this)) {}

TracedStream::TracedStream(graph::NodeRef key)
    : key_(std::move(key)),
      counter_(graph::constant(uint64_t{0}, DType::Int64, true)),
      outer_(std::exchange(traced_stream, this)) {}

TracedStream::~TracedStream() { traced_stream = outer_; }

bool TracedStream::is_active() { return traced_stream != nullptr; }

}  // namespace frit::api
