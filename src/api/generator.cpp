#include "api/generator.h"

#include <mutex>

#include "graph/build.h"
#include "graph/shape.h"

namespace frit::api {
namespace {

std::mutex generator_mutex;
StreamPosition generator;
thread_local TracedStream* traced_stream = nullptr;

}  // namespace

void seed_generator(uint64_t seed) {
  const std::scoped_lock lock(generator_mutex);
  generator = {seed, 0};
}

StreamPosition advance_generator(uint64_t count) {
  const std::scoped_lock lock(generator_mutex);
  return {generator.key, std::exchange(generator.counter, generator.counter + count)};
}

graph::NodeRef random_bits(const Shape& shape) {
  using graph::Op;
  graph::check_shape("random", shape, DType::Int64);
  const int64_t count = shape.numel().value();
  graph::NodeRef key;
  graph::NodeRef first;
  if (traced_stream != nullptr) {
    key = traced_stream->key_;
    const graph::NodeRef drawn = graph::constant(traced_stream->drawn_, DType::Int64, true);
    first = graph::elementwise(Op::Add, {traced_stream->counter_, drawn});
    traced_stream->drawn_ += count;
  } else {
    const StreamPosition position = advance_generator(count);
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
