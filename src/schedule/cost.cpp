#include "schedule/cost.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schedule/blocking.h"

namespace frit::schedule {
namespace {

// In cycles of one core, as current desktop and server CPUs have them.
constexpr double kPerCostUnit = 0.4;
constexpr double kPerStageAndTile = 20;
constexpr double kPerRow = 4;
/// For each byte: from memory or a shared cache, from the second cache, and from beyond it.
constexpr double kMemoryRate = 0.15;
constexpr double kCacheRate = 0.025;
constexpr double kSpillRate = 0.08;
/// Starting on a new stretch of memory costs as much as this many bytes, until prefetchers catch
/// up.
constexpr double kStretchBytes = 256;
/// A kernel's launch, and a share of compiling it.
constexpr double kLaunch = 1000;
/// Handing tasks to other threads, and waiting for them.
constexpr double kGoingParallel = 12000;
/// Threads finish this share of a task apart, on average.
constexpr double kImbalance = 0.25;
/// The shares of the caches that a working set can have, beside what merely streams through.
constexpr double kUsableL1 = 0.3;
constexpr double kUsableL2 = 0.75;
/// The ends of a row that a halo has widened cost as much as this many more vectors.
constexpr double kEdgeVectors = 4;
/// Scratch may be this many times the second cache.
constexpr double kScratchBudget = 2;

}  // namespace

CostModel::CostModel(const Dataflow& flow, const Cluster& cluster, const Target& target)
    : flow_(flow), cluster_(cluster), target_(target), lengths_(cluster.members.size()) {
  for (int member = 0; member < std::ssize(cluster.members); ++member) {
    for (const Dependency& access : flow.dependencies[cluster.members[member].stage]) {
      if (access.kind == Dependency::Kind::Ordering) {
        continue;
      }
      auto known = std::ranges::find(traffic_, access.value, &Traffic::value);
      if (known == traffic_.end()) {
        known = traffic_.insert(known, {.value = access.value, .first_member = member});
        known->in_scratch = access.writes && cluster.members[member].home == Home::Tile;
      }
      known->last_member = member;
      known->accesses.emplace_back(member, &access);
    }
  }
}

const Stage& CostModel::stage(int member) const {
  return flow_.pipeline.stages[cluster_.members[member].stage];
}

double CostModel::points(int member, AxisSet axes) const {
  double count = 1;
  for (int axis = 0; axis < std::ssize(lengths_[member]); ++axis) {
    count *= has(axes, axis) ? static_cast<double>(lengths_[member][axis]) : 1;
  }
  return count;
}

void CostModel::add_stage(int member, TileCost& cost) {
  const Stage& each = stage(member);
  const double all = points(member, ~AxisSet{0});
  cost.cycles += kPerStageAndTile + all * each.loops.cost_per_point * kPerCostUnit;
  cost.flops += all * static_cast<double>(
                          std::ranges::count(each.body.exprs, Expr::Kind::Apply, &Expr::kind) +
                          (each.kind == Stage::Kind::Map ? 0 : std::ssize(each.results)));
  const int inner = each.loops.vector_axis;
  if (inner != kAbsent && lengths_[member][inner] < each.extents[inner]) {
    const bool has_edges = cluster_.members[member].spans[inner].has_halo();
    const double edges =
        has_edges ? kEdgeVectors * each.loops.lanes * each.loops.cost_per_point : 0;
    cost.cycles += all / points(member, bit(inner)) * (kPerRow + edges * kPerCostUnit);
  }
}

void CostModel::add_partials(int member, TileCost& cost) const {
  const Stage& each = stage(member);
  const int accumulated = cluster_.accumulated_axis();
  for (int axis = 0; accumulated != kAbsent && axis < each.rank(); ++axis) {
    if (has(each.reduced, axis) && cluster_.members[member].spans[axis].tile_axis == accumulated) {
      cost.partial_bytes += points(member, ~each.reduced) *
                            static_cast<double>(size_of(flow_.pipeline.values[each.value].dtype));
    }
  }
}

void CostModel::add_contraction(int member, TileCost& cost) {
  // A core multiplies and adds 64 bytes a cycle, or two vectors if they are narrower than 32.
  const double bytes_per_cycle = std::min(64, 2 * target_.vector_bytes);
  const Stage& each = stage(member);
  const DType dtype = flow_.pipeline.values[each.value].dtype;
  const auto size = static_cast<double>(size_of(dtype));
  const RegisterTile tile = register_tile(dtype, target_);
  const double batch = points(member, ~(each.rows | each.columns | each.reduced));
  const double rows = std::ceil(points(member, each.rows) / tile.rows) * tile.rows;
  const double columns = std::ceil(points(member, each.columns) / tile.lanes) * tile.lanes;
  const double terms = points(member, each.reduced);
  const double blocks = std::ceil(terms / static_cast<double>(tile.depth));
  const double right_bytes = terms / blocks * columns * size;
  const double packed_bytes = terms / blocks * tile.rows * size + right_bytes;

  // Each six rows read all of the right operand, which is slow unless the second cache holds it.
  const double overflow = std::max(0.0, right_bytes / static_cast<double>(target_.l2_bytes) - 0.4);
  const double packing = rows * each.loops.packing_costs[0] + columns * each.loops.packing_costs[1];
  cost.cycles += batch * (rows * columns * terms * size / bytes_per_cycle * (1 + overflow / 2) +
                          packing * terms * kPerCostUnit + blocks * kPerStageAndTile);
  cost.flops += 2 * points(member, ~AxisSet{0});
  const double result_bytes = batch * rows * columns * size;
  cost.reused_bytes += result_bytes;
  const bool copies_out = cluster_.members[member].home != Home::Tile;
  live_scratch_[member] += packed_bytes + (copies_out ? result_bytes : 0);
  live_bytes_[member] += packed_bytes + (copies_out ? result_bytes : 0);
}

void CostModel::add_traffic(const Traffic& traffic, TileCost& cost) {
  Footprint largest;
  // Several accesses by one member, such as a stencil's, mostly meet in the first cache.
  double total = 0;
  double members = 0;
  int previous = kAbsent;
  for (const auto& [member, access] : traffic.accesses) {
    const Footprint footprint = footprint_of(*access, lengths_[member]);
    largest = footprint.bytes > largest.bytes ? footprint : largest;
    if (std::exchange(previous, member) != member) {
      total += footprint.bytes;
      ++members;
    }
  }
  if (traffic.in_scratch) {
    const Stage& producer = stage(traffic.first_member);
    largest.bytes = points(traffic.first_member, ~producer.reduced) *
                    static_cast<double>(traffic.accesses[0].second->element_bytes);
    cost.reused_bytes += largest.bytes * members;
  } else {
    const bool is_cached = traffic.accesses[0].second->value_bytes <= target_.l2_bytes / 2;
    cost.cycles += is_cached
                       ? largest.bytes * kCacheRate
                       : (largest.bytes + (largest.stretches - 1) * kStretchBytes) * kMemoryRate;
    cost.bytes += largest.bytes;
    cost.reused_bytes += std::max(total - largest.bytes, 0.0);
  }
  for (int member = traffic.first_member;
       member <= traffic.last_member && traffic.first_member < traffic.last_member; ++member) {
    live_bytes_[member] += largest.bytes;
    live_scratch_[member] += traffic.in_scratch ? largest.bytes : 0;
  }
}

Estimate CostModel::estimate() {
  const size_t members = cluster_.members.size();
  live_scratch_.assign(members, 0);
  live_bytes_.assign(members, 0);
  TileCost tile;
  for (int member = 0; member < std::ssize(cluster_.members); ++member) {
    cluster_.tile_lengths(cluster_.members[member], stage(member), lengths_[member]);
    if (stage(member).kind == Stage::Kind::Contract) {
      add_contraction(member, tile);
    } else {
      add_stage(member, tile);
    }
    add_partials(member, tile);
  }
  for (const Traffic& traffic : traffic_) {
    add_traffic(traffic, tile);
  }
  const double working_set = std::ranges::max(live_bytes_);
  const auto beyond = [&](double capacity) {
    return std::clamp(working_set / capacity - 1, 0.0, 1.0);
  };
  const auto l2 = static_cast<double>(target_.l2_bytes);
  tile.cycles +=
      tile.reused_bytes * (beyond(static_cast<double>(target_.l1_bytes) * kUsableL1) * kCacheRate +
                           beyond(l2 * kUsableL2) * kSpillRate);

  double tiles = 1;
  double whole_tiles = 1;
  for (const TileAxis& axis : cluster_.axes) {
    tiles *= static_cast<double>(ceil_divide(axis.extent, axis.size));
    whole_tiles *= static_cast<double>(axis.extent) / static_cast<double>(axis.size);
  }
  const auto tasks = static_cast<double>(cluster_.tasks());
  const double serial = tile.cycles * (tiles + whole_tiles) / 2;
  const double workers = std::min<double>(tasks, target_.threads);
  const double parallel =
      (std::ceil(tasks / workers) + kImbalance) * serial / tasks + kGoingParallel;
  const double combining =
      tile.partial_bytes == 0 ? 0 : kLaunch + tile.partial_bytes * tasks * kSpillRate;

  Estimate estimate{.cycles = kLaunch + std::min(serial, parallel) + combining,
                    .bytes = tile.bytes * whole_tiles,
                    .flops = tile.flops * whole_tiles,
                    .scratch_bytes = std::ranges::max(live_scratch_),
                    .workers = parallel < serial ? static_cast<int>(workers) : 1};
  estimate.fits = estimate.scratch_bytes <= kScratchBudget * l2;
  // The excess makes it slower, so that a search is led toward tiles that fit.
  estimate.cycles *= estimate.fits ? 1 : 1 + estimate.scratch_bytes / (kScratchBudget * l2);
  return estimate;
}

}  // namespace frit::schedule
