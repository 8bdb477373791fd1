#include "runtime/mesh/mesh_program.h"

#include <algorithm>
#include <numeric>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/shape_guards.h"
#include "runtime/cache/key.h"
#include "runtime/compile/sizes.h"
#include "runtime/exec/threads.h"
#include "runtime/memory/memory.h"
#include "runtime/mesh/collectives.h"
#include "runtime/mesh/mpi.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using graph::Buffer;
using graph::NodeRef;

constexpr size_t kMostPlans = 64;

PlannedInput planned(const graph::Shards& shards, bool donated) {
  PlannedInput input{shards.sharding};
  for (const NodeRef& part : shards.parts) {
    const Strides& strides = part->buffer()->strides;
    input.parts.push_back({graph::is_row_major(part->shape, strides) ? Strides() : strides,
                           donated && part->references() == 1 && can_donate(*part)});
  }
  return input;
}

/// One run of a plan.
class Run {
 public:
  Run(const Plan& plan, const Options& options, std::span<const int64_t> sizes, Foldings& foldings)
      : plan_(plan),
        options_(options),
        members_(graph::members_of(options.device)),
        sizes_(sizes.first(plan.symbols.size())),
        numbers_(plan.sizes(sizes_)),
        foldings_(foldings),
        slots_(members_.devices.size(), std::vector<Buffer>(plan.partition.slots)),
        is_constant_(plan.partition.slots),
        member_numbers_(members_.devices.size()),
        bad_indices_(members_.devices.size()) {
    std::iota(member_numbers_.begin(), member_numbers_.end(), members_.first);
  }

  void take_inputs(std::span<const graph::Input> declared, std::span<void* const> inputs) {
    for (size_t local = 0; local < slots_.size(); ++local) {
      for (size_t slot = 0; slot < declared.size(); ++slot) {
        slots_[local][slot] = declared[slot].by_value
                                  ? Buffer{.data = static_cast<std::byte*>(inputs[slot])}
                                  : *graph::shards_at(inputs[slot]).parts[local]->buffer();
        is_constant_[slot] = declared[slot].identity != 0;
      }
      slots_[local][declared.size()].data = reinterpret_cast<std::byte*>(&member_numbers_[local]);
    }
  }

  /// Gives the first bad index, if there is one. The kernels clamp it, so the run goes on.
  std::exception_ptr run_phases() {
    for (size_t number = 0; number < plan_.programs.size(); ++number) {
      exchange(plan_.partition.phases[number]);
      compute(plan_.partition.phases[number], plan_.programs[number]);
    }
    const auto bad = std::ranges::find_if(
        bad_indices_, [](const std::exception_ptr& each) { return each != nullptr; });
    const std::exception_ptr own = bad == bad_indices_.end() ? nullptr : *bad;
    return members_.spans_processes() && plan_.partition.may_fail_apart ? mpi::first_error(own)
                                                                        : own;
  }

  void give_results(std::span<Buffer> outputs) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      auto [slot, dtype, shape, sharding, may_be_spoiled] = plan_.partition.results[index];
      for_each_size([&](Dim& size) { size = numbers_[next_number_++]; }, shape, sharding);
      graph::Shards shards{sharding};
      for (int local = 0; local < std::ssize(slots_); ++local) {
        shards.parts.push_back(graph::Node::make(dtype,
                                                 sharding.shape_at(members_.first + local, shape),
                                                 slots_[local][slot], members_.devices[local]));
      }
      outputs[index] = buffer_of(shape, std::move(shards));
    }
  }

 private:
  void exchange(const graph::Phase& phase) {
    std::vector<Exchange> exchanges;
    std::vector<Buffer> sent;
    for (const auto& [slot, general] : phase.collectives) {
      auto& [collective, sources, results] = exchanges.emplace_back(Exchange{general});
      for_each_size([&](Dim& size) { size = numbers_[next_number_++]; }, collective.shape,
                    collective.from, collective.to);
      for (int local = 0; local < std::ssize(slots_); ++local) {
        Buffer& held = slots_[local][slot];
        sources.push_back(held.data);
        if (!collective.is_all_reduce()) {
          const Shape shape = collective.to.shape_at(members_.first + local, collective.shape);
          sent.push_back(std::exchange(
              held, allocate_buffer(shape, collective.dtype, members_.devices[local])));
          results.push_back(held.data);
        }
      }
    }
    if (!exchanges.empty() && members_.spans_processes()) {
      std::string statement;
      for (const Exchange& each : exchanges) {
        statement += fmt::format("is at the {}\n", to_string(each.collective));
      }
      mpi::agree(statement);
    }
    if (!exchanges.empty()) {
      run_exchanges(members_, exchanges, options_.threads);
    }
  }

  /// What a member's program folds from its constant inputs. `is_new` is set if that is yet to do.
  std::shared_ptr<const Folding> folding_for(const Program& program, const graph::Phase& phase,
                                             const std::vector<Buffer>& slots, bool& is_new) {
    std::vector<int64_t> identities;
    std::vector<std::shared_ptr<const void>> held;
    for (const int slot : program.folding ? phase.inputs : std::vector<int>()) {
      identities.push_back(is_constant_[slot] ? reinterpret_cast<intptr_t>(slots[slot].data) : 0);
      held.push_back(is_constant_[slot] ? slots[slot].storage : nullptr);
    }
    auto folding = foldings_.find(program, identities, [&] { return held; });
    is_new |= folding && !folding->is_computed();
    return folding;
  }

  void compute(const graph::Phase& phase, const std::vector<Program>& programs) {
    std::vector<SizedProgram> sized;
    std::vector<std::shared_ptr<const Folding>> foldings;
    // A helping thread may neither compile nor fold (locks.h).
    bool takes_turns = is_timing() || members_.devices[0].kind == DeviceKind::Cuda;
    for (const Program& program : programs) {
      sized.emplace_back(program, sizes_);
      foldings.push_back(folding_for(*sized.back(), phase, slots_[foldings.size()], takes_turns));
    }
    for_each_index(programs.size(), takes_turns ? 1 : options_.threads, [&](size_t local) {
      std::vector<Buffer>& slots = slots_[local];
      std::vector<void*> addresses;
      addresses.reserve(phase.inputs.size());
      std::vector<const Buffer*> buffers;
      for (const int slot : phase.inputs) {
        addresses.push_back(buffers.emplace_back(&slots[slot])->data);
      }
      std::vector<Buffer> results(phase.outputs.size());
      const auto bad =
          run_into_buffers(*sized[local], addresses, buffers, results, foldings[local].get());
      bad_indices_[local] = bad_indices_[local] || bad.empty() ? bad_indices_[local] : bad[0].error;
      std::ranges::for_each(phase.spent, [&](int slot) { slots[slot] = {}; });
      for (size_t index = 0; index < results.size(); ++index) {
        slots[phase.outputs[index]] = std::move(results[index]);
      }
    });
  }

  const Plan& plan_;
  const Options& options_;
  graph::Members members_;
  std::span<const int64_t> sizes_;
  std::vector<int64_t> numbers_;
  size_t next_number_ = 0;
  Foldings& foldings_;
  /// For each member in this process.
  std::vector<std::vector<Buffer>> slots_;
  std::vector<bool> is_constant_;
  std::vector<int64_t> member_numbers_;
  std::vector<std::exception_ptr> bad_indices_;
};

}  // namespace

Parts MeshProgram::parts_for(const graph::Graph& graph, const Options& options) {
  // The members' programs narrow the ranges of the symbols again, each for itself.
  const auto as_listed = [&](const Dim& symbol) {
    const auto name = [](const Dim& each) { return *graph::name_of_symbol(each); };
    return *std::ranges::find(graph.symbols, name(symbol), name);
  };
  Parts parts{.device = options.device,
              .mesh = std::make_shared<MeshProgram>(graph::substituted(graph, as_listed), options)};
  parts.executable.sizes = graph.symbols;
  for (const graph::Output& output : graph.outputs) {
    parts.outputs.push_back({graph[output.instruction].dtype, graph[output.instruction].shape});
  }
  return parts;
}

MeshProgram::MeshProgram(graph::Graph graph, const Options& options)
    : graph_(std::move(graph)),
      options_(options),
      shapes_(graph_.inputs.size()),
      plans_(kMostPlans, SIZE_MAX) {
  for (const graph::Instruction& instruction : graph_.instructions) {
    if (instruction.op == graph::Op::Buffer) {
      shapes_[instruction.attributes.bits] = instruction.shape;
    }
  }
}

std::shared_ptr<const Plan> MeshProgram::plan_for(std::span<const int64_t> sizes,
                                                  std::span<void* const> inputs) const {
  std::vector<PlannedInput> lying(graph_.inputs.size());
  std::vector<size_t> split_by_symbols;
  bool is_general = true;
  for (size_t index = 0; index < lying.size(); ++index) {
    if (!graph_.inputs[index].by_value) {
      lying[index] = planned(graph::shards_at(inputs[index]), graph_.inputs[index].donated);
    }
    // Along a symbolic axis, only an even split has bounds that hold for other sizes.
    const auto& [kind, axis, bounds, combiner] = lying[index].sharding;
    if (!bounds.empty() && !shapes_[index].empty() && !shapes_[index][axis].is_constant()) {
      split_by_symbols.push_back(index);
      is_general &= bounds == graph::even_split({bounds.back()}, 0, bounds.rank() - 1).bounds;
    }
  }
  Key key;
  key.add_list(is_general ? std::span<const int64_t>() : sizes);
  for (size_t index = 0; index < lying.size(); ++index) {
    auto& [sharding, parts] = lying[index];
    const bool follows_symbols = is_general && std::ranges::binary_search(split_by_symbols, index);
    key.add(sharding.axis);
    key.add_list(follows_symbols ? Shape{0} : sharding.bounds);
    for (const auto& [strides, donated] : parts) {
      key.add_list(strides);
      key.add(donated);
    }
  }
  auto lock = acquire(Lock::Programs);
  if (auto known = plans_.find(key.bytes())) {
    return known;
  }
  lock.unlock();
  for (const size_t index : is_general ? split_by_symbols : std::vector<size_t>()) {
    graph::Sharding& split = lying[index].sharding;
    split = graph::even_split(shapes_[index], split.axis, split.bounds.rank() - 1);
  }
  auto plan = std::make_shared<const Plan>(
      make_plan(is_general ? graph_ : graph::specialize(graph_, sizes), lying, options_));
  lock.lock();
  const auto dropped = plans_.insert(key.bytes(), plan);
  lock.unlock();
  return plan;
}

std::vector<BadIndex> MeshProgram::run(const Program& program, std::span<void* const> inputs,
                                       std::span<Buffer> outputs) const {
  const std::shared_ptr<const Plan> plan = plan_for(program.sizes, inputs);
  Run run(*plan, options_, program.sizes, foldings_);
  run.take_inputs(graph_.inputs, inputs);
  BadIndex bad{nullptr, graph::first_axes(static_cast<int>(outputs.size()))};
  const auto run_phases = [&] { bad.error = run.run_phases(); };
  const bool is_shared = plan->has_split && graph::spans_processes(options_.device);
  if (is_shared) {
    mpi::note(program.statement);
  }
  try {
    is_shared ? mpi::telling_failure(run_phases) : run_phases();
  } catch (const std::exception&) {
    return {{std::current_exception(), bad.outputs}};
  }
  run.give_results(outputs);
  std::erase_if(bad.outputs,
                [&](int output) { return !plan->partition.results[output].may_be_spoiled; });
  return bad.error ? std::vector{bad} : std::vector<BadIndex>();
}

std::string explain_on_mesh(const graph::Graph& graph, std::span<graph::Node* const> inputs,
                            const Options& options) {
  const size_t members = graph::members_of(options.device).devices.size();
  std::vector<PlannedInput> lying(graph.inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const graph::Node& input = *inputs[index];
    const bool is_here = input.device == options.device;
    lying[index] = is_here && input.buffer() != nullptr
                       ? planned(graph::shards_of(input), graph.inputs[index].donated)
                       : PlannedInput{is_here ? graph::sharding_asked_by(input) : graph::Sharding(),
                                      std::vector<PlannedInput::Part>(members)};
  }
  return explain_plan(graph, lying, options);
}

}  // namespace frit::runtime
