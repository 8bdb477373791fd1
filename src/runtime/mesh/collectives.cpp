#include "runtime/mesh/collectives.h"

#include <algorithm>
#include <functional>

#include "runtime/debug/counters.h"
#include "runtime/exec/threads.h"
#include "runtime/mesh/mpi.h"
#include "runtime/mesh/nccl.h"

namespace frit::runtime {
namespace {

/// Less is copied sooner than another thread wakes.
constexpr int64_t kLeastBytesForThreads = 256 << 10;

/// A member adds up its share of the elements, in the members' order, and gives the sums to all.
template <typename Number>
void add_share(const Exchange& exchange, size_t member) {
  const auto count = static_cast<size_t>(exchange.collective.shape.numel().value());
  const size_t first = count * member / exchange.sources.size();
  const size_t share = count * (member + 1) / exchange.sources.size() - first;
  const auto share_of = [&](size_t holder) {
    return reinterpret_cast<Number*>(exchange.sources[holder]) + first;
  };
  for (size_t other = 1; other < exchange.sources.size(); ++other) {
    std::transform(share_of(0), share_of(0) + share, share_of(other), share_of(0), std::plus());
  }
  for (size_t other = 1; other < exchange.sources.size(); ++other) {
    std::copy_n(share_of(0), share, share_of(other));
  }
}

void fetch_pieces(const Exchange& exchange, size_t member) {
  const graph::Collective& collective = exchange.collective;
  const int64_t size = size_of(collective.dtype);
  const auto [offsets, counts] = collective.received_by(static_cast<int>(member));
  for (int sender = 0; sender < std::ssize(counts); ++sender) {
    std::copy_n(exchange.sources[sender] + collective.sent_by(sender).offsets[member] * size,
                counts[sender] * size, exchange.results[member] + offsets[sender] * size);
  }
}

void take_part(const Exchange& exchange, size_t member) {
  const DType dtype = exchange.collective.dtype;
  const auto work = !exchange.collective.is_all_reduce() ? fetch_pieces
                    : dtype == DType::Float32            ? add_share<float>
                    : dtype == DType::Float64            ? add_share<double>
                    : dtype == DType::Int32              ? add_share<uint32_t>
                                                         : add_share<uint64_t>;
  work(exchange, member);
}

}  // namespace

void run_exchanges(const graph::Members& members, std::span<const Exchange> exchanges,
                   int threads) {
  int64_t bytes = 0;
  for (const Exchange& exchange : exchanges) {
    bytes += exchange.collective.bytes().value();
  }
  if (members.devices[0].kind == DeviceKind::Cuda) {
    nccl::run(members, exchanges);
  } else if (members.spans_processes()) {
    mpi::run(exchanges);
  } else {
    for_each_index(members.count, bytes < kLeastBytesForThreads ? 1 : threads, [&](size_t member) {
      std::ranges::for_each(exchanges, [&](const Exchange& each) { take_part(each, member); });
    });
  }
  counters.collectives += std::ssize(exchanges);
  counters.collective_bytes += bytes;
}

}  // namespace frit::runtime
