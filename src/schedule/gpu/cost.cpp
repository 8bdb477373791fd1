#include "schedule/gpu/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "schedule/gpu/block.h"
#include "schedule/gpu/staging.h"

namespace frit::schedule::gpu {
namespace {

// In cycles.
constexpr double kLaunch = 4000;
/// While the memory is busy.
constexpr double kMemoryLatency = 1400;
/// A product's operands are mostly in the shared cache, since many blocks read each.
constexpr double kCacheLatency = 400;
/// Blocks start one at a time.
constexpr double kBlockStart = 3;
constexpr double kSharedLatency = 40;
constexpr double kInstructionLatency = 2;
/// For each multiprocessor and cycle.
constexpr double kInstructionRate = 128;
constexpr double kMemoryRate = 13;
constexpr double kCacheRate = 32;
constexpr double kSharedRate = 128;
/// The ends of a stretch of memory waste about a burst.
constexpr double kStretchBytes = 24;
/// Finding its place in the tile, and one step of combining values between threads.
constexpr double kSetupInstructions = 16;
constexpr double kExchangeInstructions = 6;
/// What is not the limit still overlaps imperfectly with what is.
constexpr double kOverlap = 0.15;
constexpr double kLoadsInFlight = 4;
/// The last blocks leave the multiprocessors idle for this share of one's time.
constexpr double kDrain = 0.3;
/// Of a multiprocessor, and what a thread needs beside the values that it holds.
constexpr double kRegisters = 65536;
constexpr double kBaseRegisters = 24;
constexpr double kMostResidentBlocks = 16;
/// An `mma.sync` or an `ldmatrix` keeps a multiprocessor busy for as long as so many others.
constexpr double kFragmentInstructions = 8;
/// Of the packing cost: a plain copy moves 16 bytes at once, and widens nothing.
constexpr double kCopyDiscount = 2.25;
/// With more sums a thread would spill, as it has at most 255 registers.
constexpr double kMostLiveSums = 160;
/// The estimate leaves out the padding between pieces of scratch.
constexpr double kUsableShared = 0.9;

double real(int64_t count) { return static_cast<double>(count); }

}  // namespace

CostModel::CostModel(const Dataflow& flow, const Cluster& cluster, const Gpu& gpu)
    : flow_(flow),
      cluster_(cluster),
      gpu_(gpu),
      traffic_(traffic_of(flow, cluster)),
      lengths_(cluster.members.size()) {}

const Stage& CostModel::stage(int member) const {
  return flow_.pipeline.stage(cluster_.members[member].stage);
}

DType CostModel::dtype(int member) const { return flow_.pipeline.value(stage(member).value).dtype; }

void CostModel::add_stage(int member, TileCost& cost) {
  const Stage& each = stage(member);
  const std::vector<int64_t>& lengths = lengths_[member];
  const double points = real(points_of(lengths, ~AxisSet{0}));
  const int threads = block_.threads;
  const int inner = each.loops.vector_axis;
  const int64_t lanes = inner == kAbsent ? 1 : std::gcd<int64_t>(lengths[inner], block_.lanes);
  // The points that one thread works on, and how often threads then pass values to each other.
  double share = std::ceil(points / real(lanes * threads)) * real(lanes);
  double exchanges = 0;
  if (each.is<Reduce>()) {
    const int64_t kept = points_of(lengths, ~each.reduced());
    const int64_t terms = points_of(lengths, each.reduced());
    const bool along = reduces_lanes(each);
    const int64_t together =
        along ? threads_for_row(block_, kept, terms / lanes)
              : std::max<int64_t>(threads / std::bit_ceil<uint64_t>(kept / lanes), 1);
    const int64_t results = round_up(ceil_divide(kept * together, threads), along ? 1 : lanes);
    share = real(results * round_up(ceil_divide(terms, together), along ? lanes : 1));
    exchanges = real(results) * (std::log2(real(together)) + (together > Gpu::kWarp ? 1 : 0));
  } else if (each.is<Sort>()) {
    const double levels = std::ceil(std::log2(real(lengths[each.ordered_axis()])));
    exchanges = std::ceil(points / 2 / threads) * levels * (levels + 1);
  } else if (each.is<Scan>()) {
    exchanges = share * 2;
  } else {  // a thread walks all of an ordered scatter's colliding axes
    const double in_order = real(points_of(lengths, ~each.independent_axes()));
    share = std::max(share, in_order);
    cost.latency += (in_order - 1) * kMemoryLatency;
  }
  const double held = share <= kMostHeld ? share : kLoadsInFlight * block_.lanes;
  registers_ = std::max(registers_, kBaseRegisters + 1.5 * held);
  const double instructions =
      kSetupInstructions + share * each.loops.cost_per_point + exchanges * kExchangeInstructions;
  cost.instructions += instructions * threads;
  rounds_[member] =
      std::ceil(share / (block_.has_fragments ? kMostSums : block_.lanes * kLoadsInFlight));
  cost.latency +=
      instructions * kInstructionLatency + (exchanges + rounds_[member]) * kSharedLatency;
  cost.flops += points * real(each.flops_per_point());
}

void CostModel::add_contraction(int member, TileCost& cost) {
  const Stage& each = stage(member);
  const std::vector<int64_t>& lengths = lengths_[member];
  const Panels panels = choose_panels(each, dtype(member), Shape(lengths), block_.threads);
  const double k = real(points_of(lengths, each.reduced()));
  const double blocks = std::ceil(k / real(points_of(panels.lengths, each.reduced())));
  const double height = panels.row_vectors * Panels::kLanes;
  const double width = panels.column_vectors * Panels::kLanes;
  const double parts = real(ceil_divide(panels.parts(), block_.threads));
  registers_ = std::max(registers_, 2 * kBaseRegisters + height * width);
  sums_ += block_.has_fragments ? 2 * height * width : 0;  // with their operands and addresses
  const double packing =
      real(points_of(lengths, ~each.columns())) * each.contract().packing_costs[0] +
      real(points_of(lengths, ~each.rows())) * each.contract().packing_costs[1];
  const double instructions =
      parts * (k * (height * width + 2 * (height + width)) + blocks * height * width * 2) +
      2 * packing / block_.threads + blocks * 2 * kSetupInstructions;
  cost.instructions += instructions * block_.threads;
  cost.latency += instructions * kInstructionLatency + blocks * kMemoryLatency;
  cost.flops += 2 * real(points_of(lengths, ~AxisSet{0}));
  if (cluster_.members[member].home != Home::Tile) {
    live_scratch_[member] += real(panels.batch * panels.result.elements * size_of(dtype(member)));
  }
}

void CostModel::add_fragments(int member, const CorePanels& panels, TileCost& cost) {
  const Stage& each = stage(member);
  const std::vector<int64_t>& lengths = lengths_[member];
  const double blocks = std::ceil(real(points_of(lengths, each.reduced())) /
                                  real(points_of(panels.lengths, each.reduced())));
  const double in_a_step =
      panels.row_fragments * (panels.column_fragments + 1.0) + panels.column_fragments / 2.0;
  double packing = 0;
  for (const int side : {0, 1}) {
    packing += real(points_of(lengths, ~(side == 0 ? each.columns() : each.rows()))) *
               std::max(each.contract().packing_costs[side] - kCopyDiscount, 0.25);
  }
  const double instructions =
      blocks * (panels.k_steps * in_a_step * kFragmentInstructions + kSetupInstructions) +
      packing / block_.threads + panels.sums();
  const Contract& plan = each.contract();
  cost.instructions += instructions * block_.threads *
                       (plan.wants_most_sums ? real(plan.most_sums) / panels.sums() : 1);
  cost.latency += instructions + blocks / panels.stages * kCacheLatency;
  cost.flops += 2 * real(points_of(lengths, ~AxisSet{0}));
  const bool is_carried =
      cluster_.is_online() && cluster_.members[member].spans.back().tile_axis != kAbsent;
  sums_ += panels.sums() * (is_carried ? 2 : 1);
  block_.panel_bytes = std::max(block_.panel_bytes, panels.bytes());
}

void CostModel::add_scratch(const Traffic& traffic, double bytes) {
  for (int member = traffic.first_member(); member <= traffic.last_member(); ++member) {
    live_scratch_[member] += bytes;
  }
}

CostModel::Touched CostModel::add_slot(const Traffic& traffic) {
  double bytes = 0;
  double members = 0;
  int previous = kAbsent;
  for (const auto& [member, access] : traffic.accesses) {
    const Footprint footprint = footprint_of(*access, lengths_[member]);
    bytes = std::max(bytes, footprint.bytes + (footprint.stretches - 1) * kStretchBytes);
    members += std::exchange(previous, member) != member ? 1 : 0;
  }
  bytes *= cluster_.share_of(cluster_.members[traffic.first_member()]);
  // A small tile is read again from registers, and a larger one from shared memory if it fits.
  const auto [first, access] = traffic.accesses.front();
  if (members == 1 || bytes <= real(access->element_bytes * block_.threads * kMostHeld)) {
    return {bytes};
  }
  double copy = real(access->element_bytes);
  for (const Dependency::Axis& step : access->axes) {
    copy *= real(lengths_[first][step.id]);
  }
  if (!is_read_in_step(flow_, cluster_, traffic.value) ||
      size_hint(access->value_bytes) * 2 <= gpu_.l2_bytes ||
      std::ranges::max(live_scratch_) + copy > real(gpu_.shared_bytes) * kUsableShared) {
    return {bytes, (members - 1) * bytes};
  }
  add_scratch(traffic, copy);
  block_.staged.push_back(traffic.value);
  return {.bytes = bytes, .shared = (members + 1) * copy};
}

double CostModel::resident_blocks() const {
  const double threads = std::min<double>(gpu_.threads_per_multiprocessor, kRegisters / registers_);
  // The tiles of fragments stay in registers.
  const double bytes =
      block_.has_fragments ? real(block_.panel_bytes) : std::ranges::max(live_scratch_);
  const double by_memory = real(gpu_.shared_bytes) / (bytes + 1024);
  return std::clamp(std::floor(std::min(threads / block_.threads, by_memory)), 1.0,
                    kMostResidentBlocks);
}

double CostModel::add_traffic(double tiles, TileCost& tile) {
  double memory_bytes = 0;
  for (const Traffic& traffic : traffic_) {
    if (const auto [first, write] = traffic.accesses.front(); traffic.in_scratch) {
      add_scratch(traffic,
                  real(points_of(lengths_[first], ~stage(first).reduced()) * write->element_bytes));
    }
  }
  for (const Traffic& traffic : traffic_) {
    const auto [bytes, again, shared] = traffic.in_scratch ? Touched{} : add_slot(traffic);
    // About half of the cache serves each multiprocessor.
    const auto stays_cached = [&](double all) { return all * 2 <= real(gpu_.l2_bytes); };
    const double blocks = gpu_.multiprocessors * resident_blocks();
    const double moved = (bytes + (stays_cached(bytes * blocks) ? 0 : again)) * tiles;
    const double whole = real(size_hint(traffic.accesses.front().second->value_bytes));
    memory_bytes += stays_cached(whole) ? std::min(moved, whole) : moved;
    tile.cache_bytes += bytes + again;
    tile.instructions += shared * kInstructionRate / kSharedRate;
    tile.latency += shared / kSharedRate;
    // A member waits for memory once in each round, however many values it reads.
    for (const auto& [member, access] : traffic.accesses) {
      if (bytes != 0 && access->reads() && (again != 0 || member == traffic.first_member())) {
        const double waits = std::exchange(rounds_[member], 0);
        tile.latency += waits * kMemoryLatency;
      }
    }
  }
  return memory_bytes;
}

double CostModel::cycles(const TileCost& tile, double tiles, double memory_bytes) const {
  const double tasks = real(cluster_.tasks());
  const double processors = gpu_.multiprocessors;
  // The tiles that the busiest multiprocessor gets.
  const double load = std::ceil(tasks / processors) * tiles / tasks;
  const double waves = std::max(tasks / (processors * resident_blocks()), 1.0);
  const double moving = (tile.cache_bytes + tile.partial_bytes) / kCacheRate;
  const std::array limits{memory_bytes / (kMemoryRate * processors), moving * load,
                          tile.instructions * load / kInstructionRate,
                          (tile.latency + moving) * tiles / tasks * waves, tasks * kBlockStart};
  const double running = std::ranges::max(limits) * (1 - kOverlap) +
                         std::accumulate(limits.begin(), limits.end(), 0.0) * kOverlap;
  const double combining = tile.partial_bytes == 0 ? 0
                                                   : kLaunch + 2 * tile.partial_bytes * tasks /
                                                                   (kMemoryRate * processors);
  return kLaunch + running * (1 + kDrain / waves) + combining;
}

Estimate CostModel::estimate() {
  block_ = choose_block(flow_.pipeline, cluster_);
  live_scratch_.assign(cluster_.members.size(), 0);
  rounds_.assign(cluster_.members.size(), 0);
  registers_ = kBaseRegisters;
  sums_ = 0;
  TileCost tile;
  const int accumulated = cluster_.accumulated_axis();
  for (int member = 0; member < std::ssize(cluster_.members); ++member) {
    const Stage& each = stage(member);
    const std::vector<Span>& spans = cluster_.members[member].spans;
    cluster_.tile_lengths(cluster_.members[member], each, lengths_[member]);
    TileCost own;
    if (const auto panels = choose_core_panels(each, Shape(lengths_[member]), block_)) {
      add_fragments(member, *panels, own);
    } else if (each.is<Contract>()) {
      add_contraction(member, own);
    } else {
      add_stage(member, own);
    }
    const double share = cluster_.share_of(cluster_.members[member]);
    tile.instructions += own.instructions * share;
    tile.latency += own.latency * share;
    tile.flops += own.flops * share;
    live_scratch_[member] += real(work_bytes(each, dtype(member), Shape(lengths_[member]), block_));
    // An online softmax carries a copy of each sum through its tiles.
    const bool is_carried =
        cluster_.is_sequential && each.reduced() != 0 && spans.back().tile_axis != kAbsent;
    for (double& live : std::span(live_scratch_).first(is_carried ? live_scratch_.size() : 0)) {
      live += real(points_of(lengths_[member], ~each.reduced()) * size_of(dtype(member)));
    }
    const auto cut = std::ranges::find(spans, accumulated, &Span::tile_axis) - spans.begin();
    if (accumulated != kAbsent && has(each.reduced(), static_cast<int>(cut))) {
      tile.partial_bytes +=
          real(points_of(lengths_[member], ~each.reduced()) * size_of(dtype(member)));
    }
  }
  registers_ = std::max(registers_, block_.has_fragments ? 3 * kBaseRegisters + sums_ : 0);
  double tiles = 1;
  double whole_tiles = 1;
  for (const TileAxis& axis : cluster_.axes) {
    tiles *= real(ceil_divide(axis.extent, axis.size));
    whole_tiles *= real(axis.extent) / real(axis.size);
  }
  Estimate estimate{.flops = tile.flops * whole_tiles,
                    .workers = static_cast<int>(std::min<int64_t>(cluster_.tasks(), INT32_MAX))};
  estimate.bytes = add_traffic(whole_tiles, tile);
  estimate.scratch_bytes = std::ranges::max(live_scratch_) + real(block_.panel_bytes);
  const double shared = real(gpu_.shared_bytes) * kUsableShared;
  estimate.fits = estimate.scratch_bytes <= shared;
  estimate.cycles =
      cycles(tile, tiles, estimate.bytes) * (sums_ > kMostLiveSums ? 2 * sums_ / kMostLiveSums : 1);
  // The excess makes it slower, so that a search is led toward tiles that fit.
  estimate.cycles *= estimate.fits ? 1 : 1 + estimate.scratch_bytes / shared;
  return estimate;
}

}  // namespace frit::schedule::gpu
