#include "runtime/mesh/nccl.h"

#include <functional>
#include <map>
#include <mutex>

#include "graph/ir/fail.h"
#include "runtime/cuda/context.h"
#include "runtime/mesh/mpi.h"

namespace frit::runtime::nccl {
namespace {

namespace abi = cuda::abi;

void check(abi::Status status) {
  if (status != 0) {
    fail("NCCL has failed: {}", cuda::nccl().error_name(status));
  }
}

/// Calls `work` for each member in this process, on its GPU. NCCL then waits for none before all
/// have had their turn.
void in_group(const graph::Members& members, const std::function<void(int local)>& work) {
  const cuda::CurrentContext first(cuda::context_of(members.devices[0].ordinal));
  check(cuda::nccl().begin_group());
  try {
    for (int local = 0; local < std::ssize(members.devices); ++local) {
      const cuda::CurrentContext own(cuda::context_of(members.devices[local].ordinal));
      work(local);
    }
  } catch (const Error&) {
    cuda::nccl().end_group();
    throw;
  }
  check(cuda::nccl().end_group());
}

std::vector<abi::Handle> connect(const graph::Members& members) {
  abi::UniqueId id;
  if (members.first == 0) {
    check(cuda::nccl().unique_id(&id));
  }
  if (members.spans_processes()) {
    mpi::agree("is connecting its GPU");
    mpi::all_gather({id.bytes.data(), id.bytes.size()})[0].copy(id.bytes.data(), id.bytes.size());
  }
  std::vector<abi::Handle> communicators(members.devices.size());
  in_group(members, [&](int local) {
    check(cuda::nccl().join(&communicators[local], members.count, id, members.first + local));
  });
  return communicators;
}

void queue(const Exchange& exchange, int local, int member, abi::Handle communicator) {
  const graph::Collective& collective = exchange.collective;
  const DType dtype = collective.dtype;
  std::byte* source = exchange.sources[local];
  if (collective.is_all_reduce()) {
    const int type = dtype == DType::Float32   ? abi::kNcclFloat32
                     : dtype == DType::Float64 ? abi::kNcclFloat64
                     : dtype == DType::Int32   ? abi::kNcclInt32
                                               : abi::kNcclInt64;
    check(cuda::nccl().all_reduce(source, source, collective.shape.numel().value(), type,
                                  abi::kNcclSum, communicator, nullptr));
    return;
  }
  const auto with_each = [&](auto call, std::byte* data, const graph::Collective::Pieces& pieces) {
    for (int peer = 0; peer < std::ssize(pieces.counts); ++peer) {
      if (pieces.counts[peer] != 0) {
        check(call(data + pieces.offsets[peer] * size_of(dtype),
                   pieces.counts[peer] * size_of(dtype), abi::kNcclByte, peer, communicator,
                   nullptr));
      }
    }
  };
  with_each(cuda::nccl().send, source, collective.sent_by(member));
  with_each(cuda::nccl().receive, exchange.results[local], collective.received_by(member));
}

}  // namespace

void run(const graph::Members& members, std::span<const Exchange> exchanges) {
  // A communicator is for one thread at a time. No forked child gets here, as it can use no GPU.
  static auto* const mutex = new std::mutex;
  static auto* const connections = new std::map<int, std::vector<abi::Handle>>;
  const std::scoped_lock lock(*mutex);
  std::vector<abi::Handle>& communicators = (*connections)[graph::mesh_of(members).ordinal];
  if (communicators.empty()) {
    communicators = connect(members);
  }
  in_group(members, [&](int local) {
    for (const Exchange& exchange : exchanges) {
      queue(exchange, local, members.first + local, communicators[local]);
    }
  });
}

}  // namespace frit::runtime::nccl
