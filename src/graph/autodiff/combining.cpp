/// The ops that combine many elements. Extremes that tie share their gradient evenly, and products
/// stay exact where a factor is zero.

#include <numeric>

#include "graph/autodiff/rules.h"
#include "graph/autodiff/tape.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

/// Gives what was reduced over `axes` of a shape those axes back, with one element each.
NodeRef aligned(const NodeRef& reduced, Shape shape, const std::vector<int>& axes) {
  for (const int axis : axes) {
    shape[axis] = 1;
  }
  return reshape(reduced, std::move(shape));
}

NodeRef reduce_keeping(Op combiner, const NodeRef& x, const std::vector<int>& axes) {
  return aligned(reduce(combiner, x, axes), x->shape, axes);
}

/// Moves the elements `distance` places up an axis, or down for a negative one.
Formula shifted(const NodeRef& x, int axis, int64_t distance, const Scalar& fill) {
  return pad_axis(x, axis, {distance, -distance}, fill);
}

NodeRef scan_backward(Op combiner, const NodeRef& x, int axis) {
  return flip(scan(combiner, flip(x, axis), axis), axis);
}

/// The product of the elements before each one, times that of those after it.
Formula product_of_others(const NodeRef& x, int axis) {
  return shifted(scan(Op::Mul, x, axis), axis, 1, 1) *
         shifted(scan_backward(Op::Mul, x, axis), axis, -1, 1);
}

/// The gradient at i is the sum of g[j] * y[j] / x[i] over j >= i. So that no zero is divided by,
/// the first `zeros` of them are taken out of x, one by one, and multiply g instead.
Formula running_product_gradient(const Formula& x, const Formula& g, int axis, int zeros) {
  const auto later_terms = [&](const NodeRef& factors) {
    return Formula(scan_backward(Op::Add, g * scan(Op::Mul, factors, axis), axis));
  };
  const Formula is_zero = is_equal(x, 0);
  if (zeros == 0) {
    return later_terms(x) / select(is_zero, 1, x);
  }
  const Formula is_first = is_zero & is_equal(scan(Op::Add, cast(is_zero, DType::Int64), axis), 1);
  const Formula rest = select(is_first, 1, x);
  const Formula weighted = g * scan(Op::Mul, select(is_first, x, 1), axis);
  return select(is_first, later_terms(rest),
                running_product_gradient(rest, weighted, axis, zeros - 1));
}

/// The gradient goes to the latest element that reached the extreme.
NodeRef running_extreme_gradient(const NodeRef& x, const NodeRef& y, const NodeRef& g, int axis) {
  std::vector<NodeRef> indices;
  for (const Dim& extent : x->shape) {
    Shape along{extent};
    along.resize(x->shape.size() - indices.size(), 1);
    indices.push_back(reshape(iota(extent), along));
  }
  indices[axis] = scan(Op::Maximum, select(is_extreme(x, y), indices[axis], 0), axis);
  return scatter(Op::Add, filled(x->shape, x->dtype, 0), g, std::move(indices), false);
}

std::vector<int> axis_range(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Moves values between the positions of a scatter and the elements of its base.
class Destinations {
 public:
  explicit Destinations(const TapeEntry& entry)
      : indices_(entry.operands.begin() + 2, entry.operands.end()),
        shape_(entry.result->shape),
        positions_(entry.operands[1]->shape),
        wraps_(entry.result->attributes.wrap_negative) {}

  Formula read(const NodeRef& x) const { return expand(gather(x, indices_, wraps_), positions_); }
  Formula write(std::optional<Op> combiner, const NodeRef& base, const NodeRef& values) const {
    return scatter(combiner, expand(base, shape_), expand(values, positions_), indices_, wraps_);
  }
  /// What the values that share each destination combine to.
  Formula combine(Op combiner, const NodeRef& values) const {
    const DType dtype = values->dtype;
    return write(combiner, constant(from_bits(identity_of(combiner, dtype), dtype), dtype), values);
  }

 private:
  std::vector<NodeRef> indices_;
  Shape shape_;
  Shape positions_;
  bool wraps_;
};

/// Of the values that share a destination, only the last one is in the result.
NodeRef overwritten_gradient(const Destinations& places, const Shape& positions, const NodeRef& g) {
  const NodeRef order = reshape(iota(positions.numel()), positions);
  return select(is_equal(places.read(places.combine(Op::Maximum, order)), order), places.read(g),
                0);
}

/// The product of the other values with the same destination. The first `zeros` there are taken out
/// one by one, as for a running product.
Formula product_of_others(const Destinations& places, const Formula& values, int zeros) {
  const auto combined = [&](Op op, const NodeRef& x) { return places.read(places.combine(op, x)); };
  const Formula is_zero = is_equal(values, 0);
  if (zeros == 0) {
    return combined(Op::Mul, values) / select(is_zero, 1, values);
  }
  const Formula order = reshape(iota(values->shape.numel()), values->shape);
  const Formula first = combined(Op::Maximum, select(is_zero, order, -1));
  const Formula is_first = is_equal(first, order);
  const Formula rest = select(is_first, 1, values);
  const Formula taken =
      select(is_equal(first, -1), 1, combined(Op::Add, select(is_first, values, 0)));
  return select(is_first, combined(Op::Mul, rest),
                taken * product_of_others(places, rest, zeros - 1));
}

/// Each zero that is taken out of a product makes one more derivative exact, and each open tape may
/// ask for one.
int zeros_to_take_out(const NodeRef& factors) { return 1 + count_tapes(*factors); }

}  // namespace

NodeRef reduce_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const NodeRef& x = entry.operands[0];
  const Attributes& attributes = entry.result->attributes;
  const std::vector<int>& axes = attributes.axes;
  Formula g = aligned(cotangent, x->shape, axes);
  if (attributes.combiner == Op::Add) {
    return expand(g, x->shape);
  }
  if (attributes.combiner == Op::Mul) {
    NodeRef partial = x;
    for (const int axis : axes) {
      g = g * product_of_others(partial, axis);
      partial = reduce_keeping(Op::Mul, partial, {axis});
    }
    return g;
  }
  const Formula wins = is_extreme(x, aligned(entry.result, x->shape, axes));
  return select(wins, g / reduce_keeping(Op::Add, cast(wins, x->dtype), axes), 0);
}

NodeRef scan_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const int axis = entry.result->attributes.axes[0];
  switch (entry.result->attributes.combiner) {
    case Op::Add:
      return scan_backward(Op::Add, cotangent, axis);
    case Op::Mul: {
      const DType wide = compute_type(cotangent->dtype);
      return running_product_gradient(cast(entry.operands[0], wide), cast(cotangent, wide), axis,
                                      zeros_to_take_out(entry.operands[0]));
    }
    default:
      return running_extreme_gradient(entry.operands[0], entry.result, cotangent, axis);
  }
}

NodeRef contract_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const NodeRef& lhs = entry.operands[0];
  const NodeRef& rhs = entry.operands[1];
  const int batch = entry.result->attributes.axes[0];
  const int reduced = entry.result->attributes.axes[1];
  const int left = lhs->shape.rank() - batch - reduced;
  const int right = rhs->shape.rank() - batch - reduced;
  const std::vector<int> shared = first_axes(batch);
  if (operand == 0) {
    return contract(
        cotangent, rhs,
        {shared, shared, axis_range(batch + left, right), axis_range(batch + reduced, right)});
  }
  return contract(lhs, cotangent,
                  {shared, shared, axis_range(batch, left), axis_range(batch, left)});
}

NodeRef scatter_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const Destinations places(entry);
  const NodeRef& base = entry.operands[0];
  const NodeRef& values = entry.operands[1];
  const Formula g = cotangent;
  const bool of_base = operand == 0;
  switch (entry.result->attributes.combiner) {
    case Op::Add:
      return of_base ? g : places.read(g);
    case Op::Store:
      return of_base ? places.write({}, g, constant(0, g->dtype))
                     : overwritten_gradient(places, values->shape, g);
    case Op::Mul:
      return of_base ? g * places.combine(Op::Mul, values)
                     : places.read(g * base) *
                           product_of_others(places, values, zeros_to_take_out(values));
    default:
      break;
  }
  const Formula base_wins = is_extreme(base, entry.result);
  const Formula value_wins = is_extreme(values, places.read(entry.result));
  const DType wide = compute_type(g->dtype);
  const Formula share =
      Formula(cast(g, wide)) / places.write(Op::Add, cast(base_wins, wide), cast(value_wins, wide));
  return of_base ? select(base_wins, share, 0) : select(value_wins, places.read(share), 0);
}

}  // namespace frit::graph
