#include "runtime/debug/checking.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <memory>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::runtime {
namespace {

using codegen::Binding;

/// NaN in each float dtype.
constexpr std::byte kPoison{0xff};

/// Poisoned bytes between two pages that cannot be touched, of which the second follows at once.
class Guarded {
 public:
  explicit Guarded(int64_t bytes)
      : page_(sysconf(_SC_PAGESIZE)), bytes_(bytes), room_(graph::round_up(bytes, page_)) {
    const size_t mapped = room_ + 2 * page_;
    void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
      fail("FRIT_CHECK: the system refused {} bytes for a copy of a tensor", mapped);
    }
    mapping_ = {static_cast<std::byte*>(mapping), [=](void* all) { munmap(all, mapped); }};
    allow(PROT_READ | PROT_WRITE);
    std::fill_n(start(), room_, kPoison);
  }

  std::byte* data() const { return start() + room_ - bytes_; }
  void allow(int access) const {
    // qemu refuses to protect no bytes, which Linux allows.
    expect(room_ == 0 || mprotect(start(), room_, access) == 0, "a guarded block can be protected");
  }
  bool is_untouched_before_data() const {
    return std::all_of(start(), data(), [](std::byte each) { return each == kPoison; });
  }

 private:
  std::byte* start() const { return mapping_.get() + page_; }

  int64_t page_;
  int64_t bytes_;
  int64_t room_;
  std::shared_ptr<std::byte> mapping_;
};

constinit std::atomic<const char*> running_kernel = nullptr;
constinit struct sigaction earlier_handler{};

/// On its return the access faults again, and meets the earlier handler.
void name_kernel(int signal) {
  if (const char* name = running_kernel) {
    for (const char* text : {"frit: FRIT_CHECK: a bad memory access in the kernel ", name, "\n"}) {
      std::ignore = write(STDERR_FILENO, text, std::strlen(text));
    }
  }
  sigaction(signal, &earlier_handler, nullptr);
}

void run_named(const Launch& launch, const Frame& frame) {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action{};
    action.sa_handler = name_kernel;
    return sigaction(SIGSEGV, &action, &earlier_handler);
  }();
  running_kernel = launch.name.c_str();
  const std::shared_ptr<void> ending(nullptr, [](void*) { running_kernel = nullptr; });
  run_launches({&launch, 1}, frame);
}

/// Memory that a launch uses. A caller's tensors may overlap, and then are one piece.
struct Piece {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
  bool is_written = false;
  bool is_in_arena = false;
  std::vector<int> arguments;
};

void require(bool holds, const Launch& launch, std::string_view fault) {
  if (!holds) {
    throw InternalError(fmt::format("FRIT_CHECK: the kernel {} {}", launch.name, fault));
  }
}

std::vector<Piece> pieces_of(const Program& program, const Launch& launch, const Frame& frame) {
  std::vector<Piece> apart;
  for (int argument = 0; argument < launch.binding_count; ++argument) {
    const Binding& binding = program.bindings[launch.first_binding + argument];
    if (binding.slot != schedule::kAbsent) {
      const auto& [begin, end, is_written] = program.slots[binding.slot];
      std::byte* base = static_cast<std::byte*>(frame.arguments[launch.first_binding + argument]) -
                        binding.byte_offset.value();
      apart.push_back({base + begin.value(),
                       base + end.value(),
                       is_written,
                       binding.space == Binding::Space::Arena,
                       {argument}});
    }
  }
  if (const auto& [bytes, offset] = launch.scratch; offset != schedule::kAbsent) {
    std::byte* begin = frame.arena + offset.value();
    apart.push_back({begin, begin + bytes.value() * launch.workers, false, true});
  }
  std::ranges::sort(apart, std::less(), &Piece::begin);
  std::vector<Piece> pieces;
  for (Piece& piece : apart) {
    if (pieces.empty() || piece.begin >= pieces.back().end || piece.begin == piece.end) {
      pieces.push_back(std::move(piece));
      continue;
    }
    require(!piece.is_in_arena, launch, "has two slots that overlap");
    Piece& joined = pieces.back();
    joined.end = std::max(joined.end, piece.end);
    joined.is_written |= piece.is_written;
    joined.arguments.push_back(piece.arguments[0]);
  }
  return pieces;
}

}  // namespace

CheckedRun::CheckedRun(const Program& program, const Frame& frame)
    : program_(program), frame_(frame), last_users_(program.slots.size()) {
  std::fill_n(frame.arena, program.arena_bytes, kPoison);
  for (const Launch& launch : program.launches) {
    for (const Binding& binding :
         std::span(program.bindings).subspan(launch.first_binding, launch.binding_count)) {
      if (binding.slot != schedule::kAbsent) {
        last_users_[binding.slot] = &launch;
      }
    }
  }
}

void CheckedRun::run(const Launch& launch) const {
  void* const* given = frame_.arguments + launch.first_binding;
  std::vector<void*> arguments(given, given + launch.binding_count);
  std::vector<Piece> pieces = pieces_of(program_, launch, frame_);
  std::erase_if(pieces, [](const Piece& piece) { return piece.arguments.empty(); });
  std::vector<Guarded> copies;
  for (const Piece& piece : pieces) {
    const Guarded& copy = copies.emplace_back(piece.end - piece.begin);
    std::copy(piece.begin, piece.end, copy.data());
    copy.allow(piece.is_written ? PROT_READ | PROT_WRITE : PROT_READ);
    for (const int argument : piece.arguments) {
      arguments[argument] = copy.data() + (static_cast<std::byte*>(given[argument]) - piece.begin);
    }
  }

  const Guarded scratch(launch.scratch.bytes.value() * launch.workers);
  Launch moved = launch;
  moved.first_binding = 0;
  moved.scratch.arena_offset = 0;
  run_named(moved, {arguments.data(), scratch.data()});

  require(scratch.is_untouched_before_data(), launch, "wrote before the start of its scratch");
  for (size_t place = 0; place < pieces.size(); ++place) {
    const Piece& piece = pieces[place];
    require(copies[place].is_untouched_before_data(), launch, "wrote before the start of a slot");
    const int slot = program_.bindings[launch.first_binding + piece.arguments[0]].slot;
    if (piece.is_in_arena && last_users_[slot] == &launch) {
      std::fill(piece.begin, piece.end, kPoison);
    } else if (piece.is_written) {
      std::copy_n(copies[place].data(), piece.end - piece.begin, piece.begin);
    }
  }
}

}  // namespace frit::runtime
