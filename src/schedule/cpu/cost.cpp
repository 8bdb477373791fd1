#include "schedule/cpu/cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/packing.h"

namespace frit::schedule::cpu {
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
/// Waiting for other threads at the end of a kernel, and for the lines that they have written.
constexpr double kBarrier = 2500;
/// Waking them, which a run does once. Its kernels share that, and have about so many stages each.
constexpr double kGoingParallel = 9500;
constexpr double kStagesInAKernel = 6;
/// Threads finish this share of a task apart, on average.
constexpr double kImbalance = 0.25;
/// The shares of the caches that a working set can have, beside what merely passes through.
constexpr double kUsableL1 = 0.3;
constexpr double kUsableL2 = 0.75;
/// The ends of a row that a halo has widened cost as much as this many more vectors.
constexpr double kEdgeVectors = 4;
/// Scratch may be this many times the second cache.
constexpr double kScratchBudget = 2;
/// Or else this share of a value that it stands in for.
constexpr double kScratchShare = 1.0 / 1024;
/// Between these many second caches, a temporary comes to be in no cache and to cost page faults.
constexpr double kLargeRatio = 8;
constexpr double kHugeRatio = 64;
constexpr double kHugeRate = 1;

}  // namespace

CostModel::CostModel(const Dataflow& flow, const Cluster& cluster, const Target& target,
                     int threads)
    : flow_(flow),
      cluster_(cluster),
      target_(target),
      threads_(threads),
      scratch_budget_(kScratchBudget * static_cast<double>(target.l2_bytes)),
      traffic_(traffic_of(flow, cluster)),
      lengths_(cluster.members.size()) {
  for (const Member& member : cluster.members) {
    may_pack_ahead_.push_back(may_pack_ahead(flow.pipeline, cluster, member));
  }
  for (const auto& [value, in_scratch, accesses] : traffic_) {
    const auto bytes = static_cast<double>(size_hint(accesses[0].second->value_bytes));
    scratch_budget_ = std::max(scratch_budget_, in_scratch ? kScratchShare * bytes : 0);
  }
}

const Stage& CostModel::stage(int member) const {
  return flow_.pipeline.stage(cluster_.members[member].stage);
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
  cost.flops += all * static_cast<double>(each.flops_per_point());
  const int inner = each.loops.vector_axis;
  if (inner != kAbsent && lengths_[member][inner] < each.extents[inner].value()) {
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
    if (has(each.reduced(), axis) &&
        cluster_.members[member].spans[axis].tile_axis == accumulated) {
      cost.partial_bytes += points(member, ~each.reduced()) *
                            static_cast<double>(size_of(flow_.pipeline.value(each.value).dtype));
    }
  }
}

void CostModel::add_contraction(int member, TileCost& cost) {
  // A core multiplies and adds two vectors a cycle.
  constexpr double kPerProduct = 0.5;
  constexpr double kPerScale = 3;
  const Stage& each = stage(member);
  const Contract& plan = each.contract();
  const auto size = static_cast<double>(size_of(flow_.pipeline.value(each.value).dtype));
  const double batch = points(member, each.batch());
  const double rows = points(member, each.rows());
  const double columns = points(member, each.columns());
  const double k = points(member, each.reduced());
  const double blocks = std::ceil(k / static_cast<double>(plan.tile.k_block));
  const auto inner = static_cast<int64_t>(points(member, bit(std::bit_width(each.columns()) - 1)));
  const auto width = static_cast<double>(std::has_single_bit(each.columns())
                                             ? plan.tile.columns()
                                             : std::lcm<int64_t>(inner, plan.tile.columns()));
  const double left_bytes = k / blocks * rows * size;
  const double right_bytes = k / blocks * std::min(width, columns) * size;
  const double packed_bytes =
      (plan.reads_in_place[0] ? 0 : left_bytes) +
      (plan.reads_in_place[1] && !plan.decodes_into_panel ? 0 : right_bytes);

  // Each few columns read a block of the left operand, and each block of K reads the result.
  // That is slow unless the second cache holds them.
  const double revisited = (columns > plan.tile.columns() ? left_bytes : 0) + right_bytes +
                           (blocks > 1 ? rows * columns * size / 2 : 0);
  const double overflow =
      std::clamp(revisited / static_cast<double>(target_.l2_bytes) - kUsableL2, 0.0, 2.0);
  const double products = products_per_k(plan.tile, rows, columns) *
                          (each.micro_kernel.cost + overflow / 4 +
                           kPerScale * each.has_block_scales() / each.points(each.block_axes()));
  const double right_cost = may_pack_ahead_[member] && pays_to_pack_ahead(each, rows)
                                ? (plan.packing_costs[1] + 2 * size * kMemoryRate / kPerCostUnit) *
                                      rows / each.points(each.rows())
                                : plan.packing_costs[1];
  const double packing = rows * plan.packing_costs[0] + columns * right_cost;
  cost.cycles +=
      batch * ((products * kPerProduct + packing * kPerCostUnit) * k + blocks * kPerStageAndTile);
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
    const Stage& producer = stage(traffic.first_member());
    largest.bytes = points(traffic.first_member(), ~producer.reduced()) *
                    static_cast<double>(traffic.accesses[0].second->element_bytes);
    cost.reused_bytes += largest.bytes * members;
  } else {
    const int64_t bytes = size_hint(traffic.accesses[0].second->value_bytes);
    const ValueInfo& value = flow_.pipeline.value(traffic.value);
    const bool writes_temporary =
        traffic.accesses[0].second->writes && value.output() == kAbsent &&
        flow_.pipeline.value(flow_.storage[traffic.value]).input() == kAbsent;
    const double caches = static_cast<double>(bytes) / static_cast<double>(target_.l2_bytes);
    const double hugeness =
        std::clamp((caches - kLargeRatio) / (kHugeRatio - kLargeRatio), 0.0, 1.0);
    // A model has many weights, so even a small one has left the caches by the next run.
    const bool is_weight = value.is_constant && bytes > target_.l1_bytes;
    cost.first_reads +=
        is_weight && bytes <= target_.l2_bytes / 2 ? static_cast<double>(bytes) * kMemoryRate : 0;
    // The first stretch goes on from the tile before, unless an index says where it lies.
    const double starts =
        largest.stretches - (traffic.accesses[0].second->kind == Dependency::Kind::Indexed ? 1 : 0);
    cost.cycles += bytes <= target_.l2_bytes / 2
                       ? largest.bytes * kCacheRate
                       : (largest.bytes + starts * kStretchBytes) * kMemoryRate;
    cost.cycles += writes_temporary ? largest.bytes * hugeness * kHugeRate : 0;
    cost.bytes += largest.bytes;
    cost.reused_bytes += std::max(total - largest.bytes, 0.0);
  }
  for (int member = traffic.first_member();
       member <= traffic.last_member() && traffic.first_member() < traffic.last_member();
       ++member) {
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
    TileCost own;
    if (stage(member).is<Contract>()) {
      add_contraction(member, own);
    } else {
      add_stage(member, own);
    }
    tile.add(own, cluster_.share_of(cluster_.members[member]));
    add_partials(member, tile);
  }
  for (const Traffic& traffic : traffic_) {
    TileCost own;
    add_traffic(traffic, own);
    tile.add(own, cluster_.share_of(cluster_.members[traffic.first_member()]));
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
  const double serial = tile.cycles * (tiles + whole_tiles) / 2 + tile.first_reads;
  const double workers = std::min<double>(tasks, threads_);
  const double kernels =
      std::max(static_cast<double>(flow_.pipeline.order().size()) / kStagesInAKernel, 1.0);
  const double parallel = (std::ceil(tasks / workers) + kImbalance) * serial / tasks + kBarrier +
                          kGoingParallel / kernels;
  const double combining =
      tile.partial_bytes == 0 ? 0 : kLaunch + tile.partial_bytes * tasks * kSpillRate;

  Estimate estimate{.cycles = kLaunch + std::min(serial, parallel) + combining,
                    .bytes = tile.bytes * whole_tiles,
                    .flops = tile.flops * whole_tiles,
                    .scratch_bytes = std::ranges::max(live_scratch_),
                    .workers = parallel < serial ? static_cast<int>(workers) : 1};
  estimate.fits = estimate.scratch_bytes <= scratch_budget_;
  // The excess makes it slower, so that a search is led toward tiles that fit.
  estimate.excess = estimate.fits ? 1 : 1 + estimate.scratch_bytes / scratch_budget_;
  estimate.cycles *= estimate.excess;
  estimate.serial_cycles = serial;
  return estimate;
}

}  // namespace frit::schedule::cpu
