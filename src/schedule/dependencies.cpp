#include "schedule/dependencies.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "graph/fail.h"

namespace frit::schedule {
namespace {

/// A gap of less than a cache line is fetched along with its neighbours.
constexpr double kLineBytes = 64;

bool same_access(const Dependency& a, const Dependency& b) {
  return a.kind == Dependency::Kind::Indexed && a.kind == b.kind && a.value == b.value &&
         a.offset == b.offset &&
         std::ranges::equal(a.steps, b.steps, [](const auto& x, const auto& y) {
           return x.axis == y.axis && x.stride == y.stride;
         });
}

}  // namespace

std::vector<std::pair<int64_t, int64_t>> Dependency::canonical_form() const {
  std::vector<std::pair<int64_t, int64_t>> form;
  for (const Step& step : steps) {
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
  for (const Step& step : steps) {
    lengths[step.axis] = step.extent;
  }
  return footprint_of(*this, lengths).bytes;
}

Footprint footprint_of(const Dependency& dependency, std::span<const int64_t> lengths) {
  const auto size = static_cast<double>(dependency.element_bytes);
  double scattered = 1;
  for (const auto& [axis, extent, stride] : dependency.steps) {
    scattered *= stride == Dependency::kIrregular ? static_cast<double>(lengths[axis]) : 1;
  }
  // Enough scattered reads touch every line within their reach.
  const double reach = static_cast<double>(dependency.irregular_reach) * size;
  const bool fills_reach = scattered > 1 && scattered * kLineBytes >= reach;
  double stretch = fills_reach ? reach : size;
  double stretches = 1;
  for (const auto& [axis, extent, stride] : dependency.steps) {
    const auto length = static_cast<double>(lengths[axis]);
    const double jump = std::abs(static_cast<double>(stride)) * size;
    if (stretches == 1 && jump < stretch + kLineBytes) {
      stretch += (length - 1) * jump;
    } else if (stride != Dependency::kIrregular || !fills_reach) {
      stretches *= length;
    }
  }
  const auto whole = static_cast<double>(dependency.value_bytes);
  return stretch * stretches < whole ? Footprint{stretch * stretches, stretches} : Footprint{whole};
}

Dependency access_at(const Pipeline& pipeline, const Stage& stage, int value,
                     const Index& address) {
  const ValueInfo& info = pipeline.values[value];
  const bool indexed = address.is_affine() && (address.axes() & kAnyLoaded) == 0;
  Dependency access{.kind = indexed ? Dependency::Kind::Indexed : Dependency::Kind::WholeBuffer,
                    .value = value,
                    .offset = address.constant(),
                    .element_bytes = size_of(info.dtype),
                    .value_bytes = info.bytes()};
  const AxisSet axes = stage.body.axes_of(address);
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (has(axes, axis)) {
      access.steps.push_back(
          {axis, stage.extents[axis],
           stage.body.stride_of(address, axis).value_or(Dependency::kIrregular)});
    }
  }
  for (const auto& [atom, coefficient] : address.terms()) {
    if (atom->kind != Atom::Kind::Variable || atom->variable >= kFirstLoaded) {
      access.irregular_reach +=
          (atom->range.high - atom->range.low).value() * std::abs(coefficient.value());
    }
  }
  std::ranges::stable_sort(access.steps, {},
                           [](const auto& step) { return std::abs(step.stride); });
  return access;
}

std::vector<Dependency> dependencies_of(const Pipeline& pipeline, const Stage& stage) {
  std::vector<Dependency> all;
  for (const Expr& expr : stage.body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      Dependency read = access_at(pipeline, stage, expr.value, pipeline.address(expr));
      if (std::ranges::none_of(all, std::bind_front(same_access, std::cref(read)))) {
        all.push_back(std::move(read));
      }
    }
  }
  all.push_back(access_at(pipeline, stage, stage.value, pipeline.destination(stage)));
  all.back().writes = true;
  if (const int replaced = pipeline.values[stage.value].replaces; replaced != kAbsent) {
    all.push_back({.kind = Dependency::Kind::Ordering, .value = replaced});
  }
  return all;
}

Dataflow::Dataflow(const Pipeline& of)
    : pipeline(of),
      dependencies(of.stages.size()),
      positions(of.positions()),
      readers(of.readers()),
      storage(of.values.size()),
      is_replaced(of.values.size()) {
  std::iota(storage.begin(), storage.end(), 0);
  for (const int stage : of.order) {
    dependencies[stage] = dependencies_of(of, of.stages[stage]);
    const int value = of.stages[stage].value;
    if (const int replaced = of.values[value].replaces; replaced != kAbsent) {
      storage[value] = storage[replaced];
      is_replaced[replaced] = true;
    }
  }
}

const Dependency& Dataflow::write_of(int stage) const {
  return *std::ranges::find_if(dependencies[stage], &Dependency::writes);
}

std::vector<int> Dataflow::predecessors(int stage) const {
  std::vector<int> stages;
  for (const Dependency& dependency : dependencies[stage]) {
    stages.push_back(pipeline.values[dependency.value].producer);
    if (dependency.kind == Dependency::Kind::Ordering) {
      std::ranges::copy(readers[dependency.value], std::back_inserter(stages));
    }
  }
  std::erase_if(stages, [&](int other) {
    return other == kAbsent || other == stage || positions[other] == kAbsent;
  });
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
      runs.insert(runs.begin(), fmt::format("{}x{}", extent, stride));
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
