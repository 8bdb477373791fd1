#include "runtime/mesh/mpi.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <map>
#include <thread>

#include "graph/ir/fail.h"
#include "runtime/memory/pool.h"
#include "runtime/support/locks.h"

namespace frit::runtime::mpi {
namespace {

/// Open MPI 3 to 5 have this name. Their handles are the addresses of exported objects.
constexpr const char* kLibraryName = "libmpi.so.40";
using Handle = void*;
constexpr int kThreadsTakeTurns = 2;  // MPI_THREAD_SERIALIZED
constexpr uintptr_t kInPlace = 1;     // MPI_IN_PLACE

/// An all-reduce that is smaller is bound by latency, and is copied into a bucket with others.
constexpr int64_t kLargestBucketed = 1 << 20;
constexpr int64_t kBucketBytes = 16 << 20;
/// A rank that has waited so long for the others stops spinning.
constexpr std::chrono::milliseconds kPatience(50);

Handle symbol(const char* name) {
  Handle found = dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) {
    fail("Mesh::world: {} lacks {}: use Open MPI 3 or later", kLibraryName, name);
  }
  return found;
}

/// A function, whose parameters are the types that it is called with. MPI itself ends the job with
/// a message if one fails.
struct Function {
  Function(const char* name) : address(symbol(name)) {}
  template <typename... Arguments>
  void operator()(Arguments... arguments) const {
    reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

  Handle address;
};

struct Library {
  Function all_reduce = "MPI_Allreduce";
  Function start_all_reduce = "MPI_Iallreduce";
  Function test = "MPI_Test";
  Function all_gather = "MPI_Allgatherv";
  Function all_to_all = "MPI_Alltoallv";
  Handle sum = symbol("ompi_mpi_op_sum");
  Handle maximum = symbol("ompi_mpi_op_max");
  std::map<DType, Handle> types{
      {DType::Float32, symbol("ompi_mpi_float")}, {DType::Float64, symbol("ompi_mpi_double")},
      {DType::Int8, symbol("ompi_mpi_int8_t")},   {DType::Int16, symbol("ompi_mpi_int16_t")},
      {DType::Int32, symbol("ompi_mpi_int32_t")}, {DType::Int64, symbol("ompi_mpi_int64_t")}};
  /// A copy of the world, so that the program's own messages stay apart.
  Handle ranks = nullptr;
  Job job;
};

const Library& library();

/// The greatest of each number over the ranks.
std::array<int64_t, 2> greatest(std::array<int64_t, 2> numbers) {
  const Library& mpi = library();
  Handle request = nullptr;
  mpi.start_all_reduce(kInPlace, numbers.data(), 2, mpi.types.at(DType::Int64), mpi.maximum,
                       mpi.ranks, &request);
  const auto start = std::chrono::steady_clock::now();
  for (int is_done = 0; mpi.test(&request, &is_done, nullptr), is_done == 0;) {
    if (std::chrono::steady_clock::now() - start > kPatience) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return numbers;
}

/// Since the ranks last compared anything.
std::string& notes() {
  static auto* const instance = new std::string;
  return *instance;
}

/// What each rank has said, or nothing if all have said the same.
std::vector<std::string> compare(const std::string& statement) {
  notes().clear();
  const auto hash = static_cast<int64_t>(std::hash<std::string>()(statement));
  const auto [most, negated_least] = greatest({hash, ~hash});
  return most == ~negated_least ? std::vector<std::string>() : all_gather(statement);
}

/// MPI_Finalize begins with this, whoever calls it.
int take_leave(Handle /*communicator*/, int /*key*/, void* /*value*/, void* /*state*/) {
  while (!compare("has ended").empty()) {
  }
  return 0;
}

/// After a failure a rank waits for no other, and the launcher ends them all.
void finalize(int status, void* /*unused*/) {
  int is_finalized = 0;
  Function("MPI_Finalized")(&is_finalized);
  if (status == 0 && is_finalized == 0 && !is_forked_child()) {
    Function("MPI_Finalize")();
  }
}

Library load() {
  // Open MPI's plugins look for its symbols among the global ones.
  if (dlopen(kLibraryName, RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    fail("Mesh::world: cannot load Open MPI, {}: install it, or add it to LD_LIBRARY_PATH",
         kLibraryName);
  }
  Library mpi;
  int answer = 0;
  Function("MPI_Initialized")(&answer);
  if (answer == 0) {
    Function("MPI_Init_thread")(nullptr, nullptr, kThreadsTakeTurns, &answer);
    on_exit(finalize, nullptr);
  }
  Function("MPI_Comm_dup")(symbol("ompi_mpi_comm_world"), &mpi.ranks);
  Function("MPI_Comm_rank")(mpi.ranks, &mpi.job.rank);
  Function("MPI_Comm_size")(mpi.ranks, &mpi.job.size);
  int key = 0;
  Function("MPI_Comm_create_keyval")(symbol("OMPI_C_MPI_COMM_NULL_COPY_FN"), take_leave, &key,
                                     nullptr);
  Function("MPI_Comm_set_attr")(symbol("ompi_mpi_comm_self"), key, nullptr);
  return mpi;
}

const Library& library() {
  static const Library* const instance = new Library(load());
  return *instance;
}

std::vector<int> as_ints(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

void all_reduce(std::byte* data, int64_t bytes, DType dtype) {
  constexpr int64_t kMostAtOnce = 1 << 30;
  const Library& mpi = library();
  for (int64_t done = 0; done < bytes; done += kMostAtOnce) {
    mpi.all_reduce(kInPlace, data + done,
                   static_cast<int>(std::min(bytes - done, kMostAtOnce) / size_of(dtype)),
                   mpi.types.at(dtype), mpi.sum, mpi.ranks);
  }
}

void move_pieces(const Exchange& exchange) {
  const Library& mpi = library();
  const graph::Collective& collective = exchange.collective;
  if (collective.shape.numel() > INT_MAX) {
    fail("MPI cannot run the {}, as it counts at most {} elements: split the tensor in several",
         to_string(collective), INT_MAX);
  }
  Handle type = mpi.types.at(graph::integer_of_same_size(collective.dtype));
  const auto sent = collective.sent_by(mpi.job.rank);
  const auto received = collective.received_by(mpi.job.rank);
  if (collective.is_all_gather()) {
    mpi.all_gather(exchange.sources[0], static_cast<int>(sent.counts[0]), type, exchange.results[0],
                   as_ints(received.counts).data(), as_ints(received.offsets).data(), type,
                   mpi.ranks);
  } else {
    mpi.all_to_all(exchange.sources[0], as_ints(sent.counts).data(), as_ints(sent.offsets).data(),
                   type, exchange.results[0], as_ints(received.counts).data(),
                   as_ints(received.offsets).data(), type, mpi.ranks);
  }
}

struct Bucket {
  std::vector<std::span<std::byte>> pieces;
  int64_t bytes = 0;
};

void all_reduce(const Bucket& bucket, DType dtype) {
  const std::shared_ptr<void> memory = allocate(bucket.bytes);
  auto* const first = static_cast<std::byte*>(memory.get());
  std::byte* next = first;
  for (const std::span<std::byte> piece : bucket.pieces) {
    next = std::ranges::copy(piece, next).out;
  }
  all_reduce(first, bucket.bytes, dtype);
  next = first;
  for (const std::span<std::byte> piece : bucket.pieces) {
    next = std::ranges::copy_n(next, std::ssize(piece), piece.data()).in;
  }
}

/// The line that holds this place.
std::string_view line_at(std::string_view text, size_t place) {
  const size_t start = text.substr(0, place).rfind('\n') + 1;
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

Job join() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr) {
    return library().job;
  }
  if (const char* size = std::getenv("PMI_SIZE"); size != nullptr && size != std::string("1")) {
    fail("Mesh::world: another MPI has started this job: use Open MPI's mpirun");
  }
  return {};
}

void note(const std::string& statement) {
  constexpr size_t kMostNoted = 1 << 16;
  if (notes().size() > kMostNoted) {
    notes() = fmt::format("did earlier work that has the checksum {:x}\n",
                          std::hash<std::string>()(notes()));
  }
  notes() += statement;
}

std::exception_ptr first_error(const std::exception_ptr& own) {
  agree("is at the end of an evaluation");
  // The first letter tells the class, and stands in for the message's prefix.
  std::string text;
  try {
    own ? std::rethrow_exception(own) : void();
  } catch (const Error& error) {
    text = std::string_view(error.what()).substr(std::string_view("frit:").size());
    text[0] = dynamic_cast<const IndexError*>(&error) != nullptr ? 'I' : 'E';
  }
  for (const std::string& said : compare(text)) {
    if (!said.empty()) {
      return said[0] == 'I' ? std::make_exception_ptr(IndexError(said.substr(1)))
                            : std::make_exception_ptr(Error(said.substr(1)));
    }
  }
  return own;
}

void agree(const std::string& now) {
  const std::string statement = now + '\n' + notes();
  const std::vector<std::string> said = compare(statement);
  if (said.empty()) {
    return;
  }
  // One that has failed or ended is the cause, and says "has".
  const auto other = std::ranges::max_element(said, {}, [&](const std::string& text) {
    return std::pair(text != statement, text.starts_with("has"));
  });
  const auto place = std::ranges::mismatch(statement, *other).in1 - statement.begin();
  throw OutOfStep(fmt::format("the ranks are out of step: rank {} {}, while rank {} {}",
                              other - said.begin(), line_at(*other, place), library().job.rank,
                              line_at(statement, place)));
}

void telling_failure(const std::function<void()>& work) {
  try {
    work();
  } catch (const OutOfStep&) {
    throw;
  } catch (const std::exception& error) {
    compare(fmt::format("has failed with \"{}\"", error.what()));
    throw;
  }
}

std::vector<std::string> all_gather(const std::string& text) {
  const Library& mpi = library();
  const auto width = static_cast<int>(greatest({std::ssize(text), 0})[0]) + 1;
  std::string all(static_cast<size_t>(width) * mpi.job.size, '\0');
  // A mark ends each text, which may hold any bytes.
  (text + '.').copy(all.data() + static_cast<ptrdiff_t>(width) * mpi.job.rank, width);
  Handle type = mpi.types.at(DType::Int8);
  Function("MPI_Allgather")(kInPlace, 0, type, all.data(), width, type, mpi.ranks);
  std::vector<std::string> texts;
  for (size_t start = 0; start < all.size(); start += width) {
    texts.push_back(all.substr(start, all.rfind('.', start + width - 1) - start));
  }
  return texts;
}

void run(std::span<const Exchange> exchanges) {
  std::map<DType, Bucket> buckets;
  for (const Exchange& exchange : exchanges) {
    const DType dtype = exchange.collective.dtype;
    const int64_t bytes = exchange.collective.bytes();
    if (!exchange.collective.is_all_reduce()) {
      move_pieces(exchange);
    } else if (bytes > kLargestBucketed || exchanges.size() == 1) {
      all_reduce(exchange.sources[0], bytes, dtype);
    } else {
      Bucket& bucket = buckets[dtype];
      bucket.pieces.emplace_back(exchange.sources[0], bytes);
      bucket.bytes += bytes;
      if (bucket.bytes >= kBucketBytes) {
        all_reduce(std::exchange(bucket, {}), dtype);
      }
    }
  }
  for (const auto& [dtype, bucket] : buckets) {
    all_reduce(bucket, dtype);
  }
}

}  // namespace frit::runtime::mpi
