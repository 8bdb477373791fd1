/// NCCL's entry points, for the GPUs of one process. A group runs when it ends, after all that its
/// GPUs have queued. A call that would wait for ever for its partner is a fault.

#include <algorithm>
#include <cstring>

#include "entry_points.h"
#include "machine.h"

using namespace frit::simulator;

namespace {

constexpr Status kInvalidUsage = 5;

struct Communicator {
  Device* device = nullptr;
  int clique = 0;
  int rank = 0;
  int size = 0;
};

enum class Kind : uint8_t { AllReduce, Send, Receive };

struct Call {
  Kind kind = Kind::AllReduce;
  Communicator own;
  const void* data = nullptr;
  size_t count = 0;
  int type = 0;
  int peer = 0;

  std::byte* bytes() const {
    const size_t size = type == kNcclByte ? 1 : type == kNcclInt32 || type == kNcclFloat32 ? 4 : 8;
    own.device->wait_for_all();
    return own.device->bytes_at(reinterpret_cast<Address>(data), count * size);
  }
};

thread_local std::optional<std::vector<Call>> group;

Status call(const Work& body) { return guarded(body) == Code::Success ? 0 : kInvalidUsage; }

Status queue(Call queued, Handle communicator, Handle stream) {
  return call([&] {
    queued.own = Handles<Communicator>::get(communicator);
    require(group && stream == nullptr, Code::InvalidValue,
            "only groups on the null stream are simulated");
    group->push_back(queued);
  });
}

/// Removes the earliest call of a rank that matches `first`.
Call take_partner(std::vector<Call>& calls, const Call& first, Kind kind, int rank) {
  const auto found = std::ranges::find_if(calls, [&](const Call& other) {
    return other.kind == kind && other.own.clique == first.own.clique && other.own.rank == rank &&
           (kind == Kind::AllReduce || other.peer == first.own.rank);
  });
  require(found != calls.end() && found->count == first.count && found->type == first.type,
          Code::InvalidValue, "a call has no partner of its size, so it would hang");
  const Call partner = *found;
  calls.erase(found);
  return partner;
}

template <typename Number>
void add_up(const std::vector<Call>& calls) {
  std::vector<Number> sums(calls[0].count);
  std::memcpy(sums.data(), calls[0].bytes(), sums.size() * sizeof(Number));
  for (const Call& each : std::span(calls).subspan(1)) {
    std::transform(sums.begin(), sums.end(), reinterpret_cast<Number*>(each.bytes()), sums.begin(),
                   std::plus());
  }
  for (const Call& each : calls) {
    std::memcpy(each.bytes(), sums.data(), sums.size() * sizeof(Number));
  }
}

void run_first(std::vector<Call>& calls) {
  const Call first = calls.front();
  if (first.kind == Kind::AllReduce) {
    std::vector<Call> all(first.own.size);
    for (int rank = 0; rank < first.own.size; ++rank) {
      all[rank] = take_partner(calls, first, Kind::AllReduce, rank);
    }
    (first.type == kNcclFloat32   ? add_up<float>
     : first.type == kNcclFloat64 ? add_up<double>
     : first.type == kNcclInt32   ? add_up<uint32_t>
                                  : add_up<uint64_t>)(all);
    return;
  }
  calls.erase(calls.begin());
  const bool sends = first.kind == Kind::Send;
  const Call partner = take_partner(calls, first, sends ? Kind::Receive : Kind::Send, first.peer);
  require(first.type == kNcclByte, Code::InvalidValue, "only bytes are sent in the simulator");
  std::memcpy((sends ? partner : first).bytes(), (sends ? first : partner).bytes(), first.count);
}

}  // namespace

const char* ncclGetErrorString(Status /*status*/) { return with_last_fault("invalid usage"); }

Status ncclGetUniqueId(UniqueId* id) {
  return call([&] {
    static char last = 0;
    id->bytes[0] = ++last;
  });
}

Status ncclCommInitRank(Handle* communicator, int size, UniqueId id, int rank) {
  return call([&] {
    require(group && id.bytes[0] != 0, Code::InvalidValue,
            "one thread joins several ranks in a group");
    *communicator = Handles<Communicator>::add(
        {&current_device(), static_cast<unsigned char>(id.bytes[0]), rank, size});
  });
}

Status ncclGroupStart() {
  group.emplace();
  return 0;
}

Status ncclGroupEnd() {
  return call([] {
    for (auto calls = std::exchange(group, {}).value_or(std::vector<Call>()); !calls.empty();) {
      run_first(calls);
    }
  });
}

Status ncclAllReduce(const void* source, void* result, size_t count, int type, int operation,
                     Handle communicator, Handle stream) {
  return source == result && operation == kNcclSum
             ? queue({.data = source, .count = count, .type = type}, communicator, stream)
             : kInvalidUsage;
}

Status ncclSend(const void* data, size_t count, int type, int peer, Handle communicator,
                Handle stream) {
  return queue({Kind::Send, {}, data, count, type, peer}, communicator, stream);
}

Status ncclRecv(void* data, size_t count, int type, int peer, Handle communicator, Handle stream) {
  return queue({Kind::Receive, {}, data, count, type, peer}, communicator, stream);
}
