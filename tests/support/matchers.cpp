#include "support/matchers.h"

#include <algorithm>

#include "api/tensor/handle.h"
#include "graph/ir/fail.h"
#include "reference/elementwise.h"
#include "reference/reference.h"
#include "support/listing.h"

namespace frit::test {
namespace {

/// Matches where `check` finds no fault to describe.
template <typename Value>
class Check {
 public:
  using is_gtest_matcher = void;
  Check(std::string description, std::function<std::string(const Value&)> check)
      : description_(std::move(description)), check_(std::move(check)) {}

  /// After a failure GoogleTest matches again, for the explanation. By then the tensor is evaluated
  /// and its graph is gone, so the fault is kept.
  bool MatchAndExplain(const Value& value, std::ostream* explanation) const {
    if (&value != failed_ || explanation == nullptr) {
      fault_ = check_(value);
    }
    failed_ = fault_.empty() || explanation != nullptr ? nullptr : &value;
    if (explanation != nullptr && !fault_.empty()) {
      *explanation << "\n" << fault_;
    }
    return fault_.empty();
  }
  void DescribeTo(std::ostream* stream) const { *stream << description_; }
  void DescribeNegationTo(std::ostream* stream) const { *stream << "not (" << description_ << ")"; }

 private:
  std::string description_;
  std::function<std::string(const Value&)> check_;
  mutable const Value* failed_ = nullptr;
  mutable std::string fault_;
};

Estimates evaluated_elements(const Tensor& tensor) {
  eval(tensor);
  return elements_of(api::peek(tensor));
}

std::string reference_fault(std::span<const Tensor> tensors) {
  const std::vector<Estimates> expected = reference_values(api::nodes_of(tensors));
  const std::string listing = listing_of(api::nodes_of(tensors));
  eval(tensors);
  std::string faults;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::string fault = describe_mismatch(expected[i], api::peek(tensors[i]));
    if (fault.empty() && 2 * count_unknown(expected[i]) > std::ssize(expected[i])) {
      fault = "rounding leaves most elements open, so choose inputs that are further from ties\n";
    }
    faults += fault.empty() ? "" : fmt::format("root {}: {}", i, fault);
  }
  return faults.empty() ? "" : faults + listing;
}

/// The values within `tolerance` * max(1, |x|) of x, either zero included.
Estimate near(const Estimate& x, double tolerance, DType dtype) {
  if (!is_floating(dtype) || !std::isfinite(x.low)) {
    return x;
  }
  const double slack = tolerance * std::max(1.0, std::fabs(x.low));
  return slack == 0 && x.low == 0 ? interval(-0.0, 0.0) : interval(x.low - slack, x.low + slack);
}

/// Compares with `expected`, whose elements `allow` turns into the values to accept.
TensorMatcher like(const std::string& relation, const Tensor& expected,
                   const std::function<Estimate(const Estimate&)>& allow) {
  const auto check = [=](const Tensor& actual) {
    if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
      return fmt::format("it is {} {}", actual.dtype(), actual.shape());
    }
    Estimates allowed = evaluated_elements(expected);
    std::ranges::transform(allowed, allowed.begin(), allow);
    eval(actual);
    return describe_mismatch(allowed, api::peek(actual));
  };
  return Check<Tensor>(
      fmt::format("{} the given {} {}", relation, expected.dtype(), expected.shape()), check);
}

template <typename Expected>
CallMatcher throws(std::string_view name, std::string text) {
  const auto check = [=](const std::function<void()>& call) -> std::string {
    try {
      call();
    } catch (const std::exception& error) {
      const bool matches = dynamic_cast<const Expected*>(&error) != nullptr &&
                           dynamic_cast<const InternalError*>(&error) == nullptr &&
                           std::string_view(error.what()).find(text) != std::string_view::npos;
      return matches ? "" : fmt::format("it throws \"{}\"", error.what());
    }
    return "it does not throw";
  };
  return Check<std::function<void()>>(fmt::format("throws {} that says \"{}\"", name, text), check);
}

}  // namespace

TensorMatcher MatchesReference() {
  return Check<Tensor>("matches the reference evaluator",
                       [](const Tensor& tensor) { return reference_fault({&tensor, 1}); });
}

TensorsMatcher AllMatchReference() {
  return Check<std::vector<Tensor>>("all match the reference evaluator", reference_fault);
}

TensorMatcher HasValues(std::vector<double> expected, double tolerance) {
  const auto check = [=](const Tensor& actual) {
    const DType dtype = actual.dtype();
    Estimates allowed;
    for (const double value : expected) {
      const Estimate held = estimate_cast(DType::Float64, dtype, point(value));
      if (!is_floating(dtype) && static_cast<double>(held.integer) != value) {
        return fmt::format("it is {}, which cannot hold {}", dtype, value);
      }
      allowed.push_back(near(held, tolerance, dtype));
    }
    eval(actual);
    return describe_mismatch(allowed, api::peek(actual));
  };
  const auto shown = std::span(expected).first(std::min<size_t>(expected.size(), 32));
  return Check<Tensor>(fmt::format("has the values {}{}", fmt::join(shown, ", "),
                                   shown.size() < expected.size() ? ", ..." : ""),
                       check);
}

TensorMatcher IsCloseTo(const Tensor& expected, double tolerance) {
  const DType dtype = expected.dtype();
  return like(fmt::format("is within {} of", tolerance), expected,
              [=](const Estimate& x) { return near(x, tolerance, dtype); });
}

TensorMatcher IsIdenticalTo(const Tensor& expected) {
  return like("is identical to", expected, std::identity());
}

TensorMatcher HasShape(const Shape& shape) {
  return Check<Tensor>(fmt::format("has shape {}", shape), [=](const Tensor& actual) {
    return actual.shape() == shape ? "" : fmt::format("it has shape {}", actual.shape());
  });
}

TensorMatcher HasDType(DType dtype) {
  return Check<Tensor>(fmt::format("is {}", dtype), [=](const Tensor& actual) {
    return actual.dtype() == dtype ? "" : fmt::format("it is {}", actual.dtype());
  });
}

CallMatcher ThrowsError(std::string text) {
  return throws<Error>("a frit::Error", std::move(text));
}

CallMatcher ThrowsIndexError(std::string text) {
  return throws<IndexError>("a frit::IndexError", std::move(text));
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values;
  for (const Estimate& element : evaluated_elements(tensor)) {
    values.push_back(estimate_cast(tensor.dtype(), DType::Float64, element).low);
  }
  return values;
}

}  // namespace frit::test
