#include "runtime/debug/attribution.h"

#include <map>

#include "graph/symbolic/evaluator.h"

namespace frit::runtime {
namespace {

using schedule::Cluster;
using schedule::Expr;
using schedule::Member;
using schedule::Schedule;
using schedule::Stage;

/// Products come first, then the other ops that mix elements, and views and sources last.
std::pair<int, int> costliness(graph::Op op) {
  const graph::OpInfo& info = graph::info(op);
  const int rank = op == graph::Op::Contract
                       ? 3
                       : 2 * int{info.kind == graph::OpKind::Other} + int{is_elementwise(op)};
  return {rank, info.cost};
}

graph::OriginRef origin_of(const Schedule& schedule, const Cluster& cluster) {
  const graph::Instruction* costliest = nullptr;
  for (const Member& member : cluster.members) {
    for (const int id : schedule.pipeline.stage(member.stage).instructions) {
      const graph::Instruction& each = schedule.graph[id];
      if (each.origin &&
          (costliest == nullptr || costliness(each.op) > costliness(costliest->op))) {
        costliest = &each;
      }
    }
  }
  return costliest == nullptr ? nullptr : costliest->origin;
}

SymbolicWork work_of(const schedule::Pipeline& pipeline, const Cluster& cluster) {
  SymbolicWork work;
  std::map<int, Dim> elements_touched;
  const auto touch = [&](int value, const Dim& points) {
    Dim& elements = elements_touched[value];
    elements = max(elements, min(points, pipeline.value(value).shape.numel()));
  };
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    work.flops += stage.extents.numel() * stage.flops_per_point();
    touch(stage.value, stage.extents.numel());
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load) {
        touch(expr.value, stage.length_of(expr.axes));
      }
    }
  }
  for (const Member& member : cluster.members) {
    if (member.home == schedule::Home::Tile) {
      elements_touched.erase(pipeline.stage(member.stage).value);
    }
  }
  for (const auto& [value, elements] : elements_touched) {
    work.bytes += elements * size_of(pipeline.value(value).dtype);
  }
  return work;
}

}  // namespace

void attribute(const Schedule& schedule, std::span<const codegen::Launch> launches,
               std::span<MachineCode> code) {
  for (size_t place = 0; place < launches.size(); ++place) {
    const Cluster& cluster = schedule.clusters[place];
    code[place].origin = origin_of(schedule, cluster);
    if (is_debugging(Topic::Time) && launches[place].bytes == 0) {
      code[place].work = std::make_shared<SymbolicWork>(work_of(schedule.pipeline, cluster));
    }
  }
}

void evaluate_work(Parts& parts, std::span<const Dim> symbols, std::span<const int64_t> values) {
  for (size_t place = 0; place < parts.code.size(); ++place) {
    if (const SymbolicWork* work = parts.code[place].work.get()) {
      const std::vector<int64_t> numbers =
          graph::SizeEvaluator(symbols, Shape{work->bytes, work->flops})(values);
      parts.executable.launches[place].bytes = static_cast<double>(numbers[0]);
      parts.executable.launches[place].flops = static_cast<double>(numbers[1]);
    }
  }
}

}  // namespace frit::runtime
