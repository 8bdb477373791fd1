#include "schedule/ir/dependencies.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "graph/ir/fail.h"

namespace frit::schedule {
namespace {

/// A gap of less than a cache line is fetched along with its neighbours.
constexpr double kLineBytes = 64;

bool same_access(const Dependency& a, const Dependency& b) {
  return a.kind == Dependency::Kind::Indexed && a.kind == b.kind && a.value == b.value &&
         a.offset == b.offset &&
         std::ranges::equal(a.axes, b.axes, [](const auto& x, const auto& y) {
           return x.id == y.id && x.stride == y.stride;
         });
}

/// A packed operand takes the memory of one that is contiguous along K, a vector at a time.
Index as_unblocked(const Stage& contraction, const Expr& load) {
  Index address;
  for (const int axis : contraction.loops.order) {
    if (has(load.axes, axis)) {
      address = address * contraction.extents[axis] + contraction.position(axis);
    }
  }
  return address;
}

/// A scale may break a relation between symbols, which would make an extent vanish.
int64_t extent_at(const Dim& extent, graph::Scale scale) {
  return extent.is_constant() ? extent.value()
                              : std::max<int64_t>(graph::value_at(extent, scale), 1);
}

/// The more symbols a stage's points multiply, the smaller each is. The largest stage then has from
/// tens of points to millions, times its static extents. A batch of images is sampled from one on.
std::vector<graph::Scale> scales_for(const Pipeline& pipeline) {
  using enum graph::Scale;
  // This leaves the cost models room to count bytes in an int64.
  constexpr double kMostPoints = 0x1p52;
  int degree = 0;
  bool starts_at_one = false;
  graph::Scale ceiling = Vast;
  for (const int id : pipeline.order()) {
    const Shape& extents = pipeline.stage(id).extents;
    const auto points_at = [&](graph::Scale scale) {
      return std::accumulate(extents.begin(), extents.end(), 1.0,
                             [&](double points, const Dim& extent) {
                               return points * static_cast<double>(extent_at(extent, scale));
                             });
    };
    while (ceiling != Least && points_at(ceiling) > kMostPoints) {
      ceiling = static_cast<graph::Scale>(static_cast<int>(ceiling) - 1);
    }
    degree = std::max(degree, std::transform_reduce(extents.begin(), extents.end(), 0, std::plus(),
                                                    graph::degree_of));
    starts_at_one |= std::ranges::any_of(extents, [](const Dim& extent) {
      return graph::name_of_symbol(extent) != nullptr && size_hint(extent) == 1;
    });
  }
  if (degree == 0) {
    return {};
  }
  std::vector<graph::Scale> scales = starts_at_one ? std::vector{Least, Small, Large}
                                     : degree == 1 ? std::vector{Small, Huge, Vast}
                                     : degree == 2 ? std::vector{Tiny, Hint, Huge}
                                                   : std::vector{Tiny, Small, Large};
  for (graph::Scale& scale : scales) {
    scale = std::min(scale, ceiling);
  }
  return scales;
}

}  // namespace

std::vector<std::pair<Dim, Dim>> Dependency::canonical_form() const {
  std::vector<std::pair<Dim, Dim>> form;
  for (const Axis& step : axes) {
    if (kind == Kind::Indexed && !form.empty() &&
        form.back().first * form.back().second == step.stride) {
      form.back().first *= step.extent;
    } else {
      form.emplace_back(step.extent, step.stride);
    }
  }
  return form;
}

double Dependency::bytes() const {
  std::array<int64_t, kFirstLoaded> lengths{};
  for (const Axis& step : axes) {
    lengths[step.id] = size_hint(step.extent);
  }
  return footprint_of(*this, lengths).bytes;
}

Footprint footprint_of(const Dependency& dependency, std::span<const int64_t> lengths) {
  const auto size = static_cast<double>(dependency.element_bytes);
  double scattered = 1;
  for (const auto& [axis, extent, stride] : dependency.axes) {
    scattered *= stride == Dependency::kIrregular ? static_cast<double>(lengths[axis]) : 1;
  }
  // Enough scattered reads touch every line within their reach.
  const double reach = static_cast<double>(size_hint(dependency.irregular_reach)) * size;
  const bool fills_reach = scattered > 1 && scattered * kLineBytes >= reach;
  double stretch = fills_reach ? reach : size;
  double stretches = 1;
  for (const auto& [axis, extent, stride] : dependency.axes) {
    const auto length = static_cast<double>(lengths[axis]);
    const double jump = std::abs(static_cast<double>(size_hint(stride))) * size;
    if (stretches == 1 && jump < stretch + kLineBytes) {
      stretch += (length - 1) * jump;
    } else if (stride != Dependency::kIrregular || !fills_reach) {
      stretches *= length;
    }
  }
  const auto whole = static_cast<double>(size_hint(dependency.value_bytes));
  return stretch * stretches < whole ? Footprint{stretch * stretches, stretches} : Footprint{whole};
}

Dependency access_at(const Pipeline& pipeline, const LoopNest& stage, int value,
                     const Index& address) {
  const ValueInfo& info = pipeline.value(value);
  const bool indexed = address.is_affine() && (address.axes() & kAnyLoaded) == 0;
  Dependency access{.kind = indexed ? Dependency::Kind::Indexed : Dependency::Kind::WholeBuffer,
                    .value = value,
                    .offset = address.constant(),
                    .element_bytes = size_of(info.dtype),
                    .value_bytes = info.bytes()};
  const AxisSet axes = stage.body.axes_of(address);
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (has(axes, axis)) {
      access.axes.push_back(
          {axis, stage.extents[axis],
           stage.body.exact_stride(address, axis).value_or(Dependency::kIrregular)});
    }
  }
  for (const auto& [atom, coefficient] : address.terms()) {
    if (atom->kind != Atom::Kind::Variable || atom->variable >= kFirstLoaded) {
      access.irregular_reach += (atom->range.high - atom->range.low) *
                                (size_hint(coefficient) < 0 ? -coefficient : coefficient);
    }
  }
  std::ranges::stable_sort(access.axes, {},
                           [](const auto& step) { return std::abs(size_hint(step.stride)); });
  return access;
}

std::vector<Dependency> dependencies_of(const Pipeline& pipeline, const Stage& stage) {
  std::vector<Dependency> all;
  for (const Expr& expr : stage.body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      const Index address = pipeline.value(expr.value).is_packed() && stage.is<Contract>()
                                ? as_unblocked(stage, expr)
                                : pipeline.address(expr.value, expr.index);
      Dependency read = access_at(pipeline, stage, expr.value, address);
      if (std::ranges::none_of(all, std::bind_front(same_access, std::cref(read)))) {
        all.push_back(std::move(read));
      }
    }
  }
  for (const int tested : {stage.cancelled_if, stage.careful_if}) {
    if (tested != kAbsent) {
      all.push_back(access_at(pipeline, stage, tested, Index()));
    }
  }
  all.push_back(access_at(pipeline, stage, stage.value, pipeline.destination(stage)));
  all.back().writes = true;
  if (const int replaced = pipeline.value(stage.value).replaces; replaced != kAbsent) {
    all.push_back({.kind = Dependency::Kind::Ordering, .value = replaced});
  }
  return all;
}

Dataflow::Dataflow(const Pipeline& of)
    : pipeline(of),
      dependencies(of.stages().size()),
      positions(of.positions()),
      readers(of.readers()),
      storage(of.values().size()),
      is_replaced(of.values().size()) {
  std::iota(storage.begin(), storage.end(), 0);
  for (const int stage : of.order()) {
    dependencies[stage] = dependencies_of(of, of.stage(stage));
    const int value = of.stage(stage).value;
    if (const int replaced = of.value(value).replaces; replaced != kAbsent) {
      storage[value] = storage[replaced];
      is_replaced[replaced] = true;
    }
  }
  for (const graph::Scale scale : scales_for(of)) {
    samples.push_back(std::make_shared<const Sample>(*this, scale));
  }
}

Dataflow::Dataflow(const Pipeline& of, const Dataflow& exact, graph::Scale scale)
    : pipeline(of),
      dependencies(exact.dependencies),
      positions(exact.positions),
      readers(exact.readers),
      storage(exact.storage),
      is_replaced(exact.is_replaced) {
  for (std::vector<Dependency>& of_stage : dependencies) {
    for (Dependency& dependency : of_stage) {
      dependency.irregular_reach = extent_at(dependency.irregular_reach, scale);
      dependency.value_bytes = extent_at(dependency.value_bytes, scale);
      for (auto& [axis, extent, stride] : dependency.axes) {
        extent = extent_at(extent, scale);
        stride = graph::value_at(stride, scale);
      }
    }
  }
}

Sample::Sample(const Dataflow& exact, graph::Scale at)
    : scale(at), pipeline(exact.pipeline), flow(pipeline, exact, at) {
  for (const int id : pipeline.order()) {
    for (Dim& each : pipeline.edit_stage(id).extents) {
      each = extent(each);
    }
  }
}

int64_t Sample::extent(const Dim& exact) const { return extent_at(exact, scale); }

const Dependency& Dataflow::write_of(int stage) const {
  return *std::ranges::find_if(dependencies[stage], &Dependency::writes);
}

std::vector<int> Dataflow::predecessors(int stage) const {
  std::vector<int> stages;
  for (const Dependency& dependency : dependencies[stage]) {
    stages.push_back(pipeline.producer(dependency.value));
    if (dependency.kind == Dependency::Kind::Ordering) {
      std::ranges::copy(readers[dependency.value], std::back_inserter(stages));
    }
  }
  std::erase_if(stages, [&](int other) { return other == kAbsent || other == stage; });
  return stages;
}

std::string to_string(const Dependency& dependency) {
  if (dependency.kind == Dependency::Kind::Ordering) {
    return fmt::format("overwrites v{}", dependency.value);
  }
  std::string place = "anywhere";
  if (dependency.kind == Dependency::Kind::Indexed) {
    std::vector<std::string> runs;
    for (const auto& [extent, stride] : dependency.canonical_form()) {
      runs.insert(runs.begin(), format_run(extent, stride));
    }
    place = fmt::format("at {} + [{}]", dependency.offset, fmt::join(runs, ", "));
  }
  return fmt::format("{} v{} {} ({})", dependency.writes ? "writes" : "reads", dependency.value,
                     place, format_bytes(dependency.bytes()));
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) {
    bytes /= 1024;
  }
  return fmt::format("{:.4g} {}", bytes, kUnits[unit]);
}

}  // namespace frit::schedule
