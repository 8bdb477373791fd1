#include "fuzz/graphs/generate.h"

#include <algorithm>
#include <stdexcept>

#include "fuzz/graphs/moves.h"
#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using graph::NodeRef;

/// Each graph goes without many of the moves, so that the others meet each other more often.
std::vector<Move> weighted_moves(Dice& dice) {
  const int share = dice.one_of({20, 35, 50, 100});
  std::vector<Move> moves;
  for (const Move& move : all_moves()) {
    moves.insert(moves.end(), dice.percent(share) ? move.weight : move.weight / 8, move);
  }
  return moves;
}

void grow(Draft& draft) {
  const std::vector<Move> moves = weighted_moves(draft.dice);
  int wanted = draft.dice.between(2, draft.dice.one_of({6, 8, 8, 8, 8, 8, 16, 16, 32}));
  for (int attempts = 5 * wanted; wanted > 0 && attempts > 0; --attempts) {
    const Move move = draft.dice.one_of(moves);
    const NodeRef x = draft.pick();
    if (move.needs_elements && (x->shape.empty() || x->shape.numel() == 0)) {
      continue;
    }
    try {
      wanted -= draft.keep(move.make(draft, x)) ? 1 : 0;
    } catch (const std::length_error&) {
      continue;
    }
  }
}

/// The values that nothing reads, and a few that something does.
std::vector<NodeRef> choose_results(Draft& draft) {
  std::vector<NodeRef> results;
  for (auto value = draft.values().rbegin(); value != draft.values().rend(); ++value) {
    const bool is_read = std::ranges::count(nodes_under(results), value->get()) != 0;
    if (!is_read || draft.dice.percent(10)) {
      results.push_back(*value);
    }
  }
  return draft.dice.shuffled(results);
}

/// A value to overwrite an input with: best one of its own shape, which may be an update of it.
NodeRef value_to_store(Draft& draft, const NodeRef& destination) {
  std::vector<NodeRef> fitting = draft.values();
  std::erase_if(fitting, [&](const NodeRef& x) {
    return x->shape != destination->shape || x.get() == destination.get();
  });
  if (fitting.empty() && draft.dice.percent(70)) {
    return {};
  }
  return graph::cast(fitting.empty() ? draft.conform(draft.pick(), destination->shape)
                                     : draft.dice.one_of(fitting),
                     destination->dtype);
}

void add_stores(Draft& draft, Case& test) {
  std::vector<const graph::Node*> overwritten;
  for (const Case::Input& input : draft.dice.shuffled(draft.inputs())) {
    const graph::Node& memory = *input.memory;
    if (draft.dice.percent(50) || std::ranges::count(overwritten, &memory) != 0 ||
        !graph::is_non_overlapping(memory.shape, memory.buffer()->strides)) {
      continue;
    }
    if (const NodeRef value = value_to_store(draft, input.placeholder)) {
      if (draft.dice.percent(70)) {
        std::erase_if(test.results, [&](const Case::Result& result) {
          return result.value.get() == value.get() && !result.destination;
        });
      }
      test.results.push_back({.value = value, .destination = input.placeholder});
      overwritten.push_back(&memory);
    }
  }
}

void choose_constants(Dice& dice, Case& test) {
  for (Case::Input& input : test.inputs) {
    const auto overwrites = [&](const Case::Result& result) {
      return result.destination &&
             test.input_of(*result.destination).memory.get() == input.memory.get();
    };
    input.is_constant = dice.percent(60) && std::ranges::none_of(test.results, overwrites);
  }
}

std::vector<int64_t> resizable_extents(Dice& dice, const Case& test) {
  std::vector<int64_t> extents;
  for (const Case::Input& input : test.inputs) {
    for (const Dim& extent : input.placeholder->shape) {
      if (extent > 1 && std::ranges::count(extents, extent.value()) == 0) {
        extents.push_back(extent);
      }
    }
  }
  extents.resize(std::min<size_t>(extents.size(), 4));
  extents = dice.shuffled(extents);
  extents.resize(std::min<size_t>(extents.size(), dice.one_of({1, 2, 2, 3})));
  return extents;
}

}  // namespace

Case random_case(uint64_t seed) {
  Draft draft(seed);
  grow(draft);
  Dice& dice = draft.dice;
  Case test;
  test.route = dice.percent(45)
                   ? Route::SmallMachine
                   : dice.one_of({Route::EvalTogether, Route::EvalTogether, Route::EvalInTurn,
                                  Route::Compile, Route::Program, Route::Program});
  const bool is_program =
      test.route == Route::Program || (test.route == Route::SmallMachine && dice.percent(40));
  test.aliases_views = test.route < Route::Program && dice.percent(40);
  if (dice.percent(40)) {
    test.threads = dice.one_of({1, 2, 4, 7, 16});
  }
  for (const NodeRef& value : choose_results(draft)) {
    const Striding striding =
        dice.one_of({Striding::RowMajor, Striding::RowMajor, Striding::ColumnMajor,
                     Striding::Gapped, Striding::Reversed, Striding::Unaligned});
    test.results.push_back({value, is_program ? striding : Striding::RowMajor});
  }
  if (is_program) {
    add_stores(draft, test);
  }
  test.inputs = draft.inputs();
  for (Case::Input& input : test.inputs) {
    input.donated &= !is_program;
  }
  test.drop_unused_inputs();
  if (is_program && dice.percent(50)) {
    choose_constants(dice, test);
  }
  test.resizable = resizable_extents(dice, test);
  return test;
}

}  // namespace frit::test
