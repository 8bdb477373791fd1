#include "schedule/schedule.h"

#include <array>
#include <utility>

#include "graph/ir/fail.h"
#include "graph/rewrite/rewrite.h"
#include "schedule/attention/online_softmax.h"
#include "schedule/attention/recomputing.h"
#include "schedule/attention/rescaling.h"
#include "schedule/attention/shortcuts.h"
#include "schedule/backend.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/contraction.h"
#include "schedule/cpu/loops.h"
#include "schedule/cpu/map_groups.h"
#include "schedule/cpu/packing.h"
#include "schedule/cpu/products.h"
#include "schedule/cpu/sliding_windows.h"
#include "schedule/cpu/tiles.h"
#include "schedule/fusion/clusters.h"
#include "schedule/fusion/fusion.h"
#include "schedule/gpu/contraction.h"
#include "schedule/gpu/library.h"
#include "schedule/gpu/long_axes.h"
#include "schedule/gpu/loops.h"
#include "schedule/gpu/scatters.h"
#include "schedule/gpu/staging.h"
#include "schedule/gpu/tensor_cores.h"
#include "schedule/gpu/tiles.h"
#include "schedule/layout/layout_choice.h"
#include "schedule/layout/loop_order.h"
#include "schedule/layout/refine.h"
#include "schedule/lower/decompose.h"
#include "schedule/lower/lower.h"
#include "schedule/memory/cluster_order.h"
#include "schedule/memory/graph_order.h"
#include "schedule/memory/in_place.h"
#include "schedule/memory/plan.h"
#include "schedule/tiling/accumulators.h"
#include "schedule/tiling/kernel_loops.h"

namespace frit::schedule {
namespace {

constexpr bool kIfFusing = true;

template <auto rewrite>
void on_graph(Schedule& schedule) {
  schedule.graph = rewrite(std::move(schedule.graph));
}

constexpr auto kCpuPasses = std::to_array<Pass>({
    // The graph
    {"simplify", on_graph<graph::simplify>},
    {"decompose", on_graph<decompose>},
    {"choose_order", on_graph<choose_order>},
    // Stages
    {"lower", lower},
    {"run_in_place", run_in_place},
    {"recompute_scores", recompute_scores, kIfFusing},
    {"mark_constants", cpu::mark_constants, kIfFusing},
    {"lay_out_scatters", lay_out_scatters},
    {"refine_axes", refine_axes},  // first, to show how a contraction can read its operands
    {"choose_products", cpu::choose_products, kIfFusing},
    {"mark_constants", cpu::mark_constants, kIfFusing},
    {"choose_layouts", choose_layouts},
    {"choose_loops", choose_all_loops},
    {"pack_constants", cpu::pack_constants, kIfFusing},
    {"separate_steps", cpu::separate_steps, kIfFusing},
    {"mark_constants", cpu::mark_constants, kIfFusing},
    {"group_online_softmax", group_online_softmax, kIfFusing},
    // Clusters
    {"form_clusters", cluster_new_stages},
    {"fuse_clusters", fuse_clusters, kIfFusing},
    {"split_accumulators", split_accumulators},
    {"fuse_combiners", fuse_combiners, kIfFusing},
    {"take_shortcuts", take_shortcuts, kIfFusing},
    {"pack_ahead", cpu::pack_ahead, kIfFusing},
    {"delay_growth", delay_growth},
    {"fit_to_threads", cpu::fit_to_threads},
    {"rescale_online_softmax", rescale_online_softmax, kIfFusing},
    // Memory, and the loops within each kernel
    {"place_scratch", cpu::place_scratch},
    {"plan_buffers", plan_buffers},
    {"choose_kernel_loops", choose_kernel_loops},
    {"plan_packing", cpu::plan_packing},
    {"find_sliding_windows", cpu::find_sliding_windows},
    {"group_maps", cpu::group_maps, kIfFusing},
});

constexpr auto kGpuPasses = std::to_array<Pass>({
    // The graph
    {"simplify", on_graph<graph::simplify>},
    {"decompose", on_graph<decompose>},
    {"split_long_axes", on_graph<gpu::split_long_axes>},
    {"choose_order", on_graph<choose_order>},
    // Stages
    {"lower", lower},
    {"run_in_place", run_in_place},
    {"lay_out_scatters", lay_out_scatters},
    {"choose_layouts", choose_layouts},
    {"refine_axes", refine_axes},  // second, as the library needs an axis to stay in one piece
    {"choose_tensor_cores", gpu::choose_tensor_cores},
    {"choose_library_calls", gpu::choose_library_calls},
    {"fold_epilogues", gpu::fold_epilogues, kIfFusing},
    {"relax_scatters", gpu::relax_scatters},
    {"choose_loops", choose_all_loops},
    {"separate_transposes", gpu::separate_transposes, kIfFusing},
    {"group_online_softmax", group_online_softmax, kIfFusing},
    // Clusters
    {"form_clusters", cluster_new_stages},
    {"fuse_clusters", fuse_clusters, kIfFusing},
    {"split_accumulators", split_accumulators},
    {"fuse_combiners", fuse_combiners, kIfFusing},
    {"take_shortcuts", take_shortcuts, kIfFusing},
    {"delay_growth", delay_growth},
    {"rescale_online_softmax", rescale_online_softmax, kIfFusing},
    {"stage_rereads", gpu::stage_rereads},
    // Memory, and the loops within each kernel
    {"place_scratch", gpu::place_scratch},
    {"plan_buffers", plan_buffers},
    {"choose_kernel_loops", choose_kernel_loops},
    {"plan_packing", gpu::plan_packing},
});

constexpr Backend kCpu{
    .passes = kCpuPasses,
    .choose_loops = cpu::choose_loops,
    .choose_sides = cpu::choose_sides,
    .plan_contraction = cpu::plan_contraction,
    .choose_tiles = cpu::choose_tiles,
    .has_long_rows = cpu::has_long_rows,
    .most_steps = 1024,  // bounds the time to compile
    .has_flexible_tiles = true,
    .has_cached_scratch = true,
    .has_slow_subnormals = true,
    .rescales_rounded_weights = false,
    .copies_padding = true,
    .permutes_products = true,
};

constexpr Backend kGpu{
    .passes = kGpuPasses,
    .choose_loops = gpu::choose_loops,
    .choose_sides = gpu::choose_sides,
    .plan_contraction = gpu::plan_contraction,
    .choose_tiles = gpu::choose_tiles,
    .has_long_rows = gpu::has_long_rows,
    .most_steps = 448,  // each may need a pointer, and a launch has room for 512
    .has_flexible_tiles = false,
    .has_cached_scratch = false,
    .has_slow_subnormals = false,
    .rescales_rounded_weights = true,
    .copies_padding = false,
    .permutes_products = false,
};

}  // namespace

const Backend& backend_of(const Target& target) { return target.gpu ? kGpu : kCpu; }

Schedule make_schedule(const graph::Graph& graph, const Target& target, bool fuse,
                       const PassObserver& observe) {
  Schedule schedule{.target = target, .fuse = fuse, .graph = graph};
  for (const Pass& pass : backend_of(target).passes) {
    if (pass.needs_fusion && !fuse) {
      continue;
    }
    try {
      pass.run(schedule);
    } catch (const InternalError& error) {
      constexpr size_t kPrefix = std::string_view("frit: ").size();
      throw InternalError(fmt::format("{}, in the pass {}", error.what() + kPrefix, pass.name));
    }
    if (observe) {
      observe(pass, schedule);
    }
  }
  return schedule;
}

}  // namespace frit::schedule
