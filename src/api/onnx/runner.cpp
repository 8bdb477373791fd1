#include "api/onnx/runner.h"

#include <algorithm>
#include <mutex>

#include "api/onnx/piece.h"
#include "api/tensor/handle.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/random.h"
#include "graph/ir/shape.h"

namespace frit::api::onnx {
namespace {

/// After one question. One that is forgotten is traced again, from cached kernels.
constexpr size_t kMostSuccessors = 512;

/// The value of its symbol, or 0 if it can have none, as for one that stands for "no limit".
int64_t magnitude_of(int64_t number) {
  return number < -graph::kMaxBytes || number > graph::kMaxBytes ? 0 : std::abs(number);
}

Tensor row_major_on(Device device, const Tensor& given) {
  Tensor x = given.to(device);
  eval(x);
  if (!graph::is_row_major(x.shape(), x.strides())) {
    x = contiguous(x);
    eval(x);
  }
  return x;
}

}  // namespace

/// The inputs, or an answer.
struct Runner::Arrival {
  Values values;
  /// The kinds, dtypes, ranks and signs.
  std::vector<int64_t> signature;
  /// The extents, or else the elements that the question has asked for.
  std::vector<int64_t> numbers;
};

struct Runner::Segment {
  std::vector<int64_t> signature;
  /// For each number that arrives, unless it is one more symbol.
  std::vector<std::optional<int64_t>> fixed;
  graph::SizeEvaluator conditions;

  /// It gives the tensors of the question's operands, and then those that `placeholders` stand for.
  Piece piece;
  Question question;
  bool is_last = false;
  Progress progress;
  std::vector<Tensor> placeholders;
  std::vector<Dim> symbols;
  /// Newest first. Lock::Traces guards it.
  mutable std::vector<SegmentRef> successors;

  bool reads_elements() const { return !question.answer && !question.operands.empty(); }

  /// If so, it appends the values of its new symbols.
  bool accepts(const Arrival& arrival, std::vector<int64_t>& sizes) const {
    if (signature != arrival.signature) {
      return false;
    }
    std::vector<int64_t> all = sizes;
    for (size_t index = 0; index < fixed.size(); ++index) {
      const int64_t number = arrival.numbers[index];
      if (fixed[index] ? fixed[index] != number : all.emplace_back(magnitude_of(number)) == 0) {
        return false;
      }
    }
    try {
      if (std::ranges::any_of(conditions(all), [](int64_t each) { return each < 0; })) {
        return false;
      }
    } catch (const Error&) {
      return false;  // A later condition may divide by what an earlier one keeps from being zero.
    }
    sizes = std::move(all);
    return true;
  }

  /// Whether that number has had another value after this question.
  bool has_seen_change(const Arrival& arrival, size_t index) const {
    const auto lock = runtime::acquire(runtime::Lock::Traces);
    return std::ranges::any_of(successors, [&](const SegmentRef& other) {
      return other->signature == arrival.signature && other->fixed[index] != arrival.numbers[index];
    });
  }

  /// Compiles what the question and the later nodes need, for which those then get placeholders.
  void finish(const Tensor& key, bool fresh, const OnnxOptions& options) {
    std::vector<Tensor> results;
    for (Value& operand : question.operands) {
      for (Tensor& x : operand.tensors()) {
        results.push_back(std::exchange(x, full({}, false)));
      }
      operand.known.reset();
      operand.number.reset();
      operand.dequantized.reset();
    }
    const std::vector<Tensor> inputs = std::exchange(placeholders, {});
    const auto hand_on = [&](Value& value) {
      for (Tensor& x : value.tensors()) {
        if (!value.known && peek(x).is_traced()) {
          results.push_back(x);
          x = placeholders.emplace_back(placeholder(x.shape(), x.dtype(), options.device));
          value.dequantized.reset();
        }
      }
    };
    std::ranges::for_each(progress.values, [&](auto& numbered) { hand_on(numbered.second); });
    std::ranges::for_each(progress.answers,
                          [&](Values& answer) { std::ranges::for_each(answer, hand_on); });
    piece = Piece(inputs, key, results, fresh, symbols, options);
  }
};

Runner::Runner(Graph graph, std::shared_ptr<const Context> context,
               std::optional<std::vector<OnnxPort>> ports)
    : tracer_(std::move(graph), std::move(context)),
      ports_(std::move(ports)),
      root_(std::make_shared<Segment>()) {}

Runner::Arrival Runner::receive(const Segment& asker, Values values,
                                std::vector<Tensor>& carried) const {
  Arrival arrival;
  for (Value& value : values) {
    arrival.signature.push_back(value.sequence           ? std::ssize(*value.sequence)
                                : value.tensor.defined() ? -1
                                                         : -2);
    for (Tensor& x : value.tensors()) {
      arrival.signature.insert(arrival.signature.end(),
                               {static_cast<int64_t>(x.dtype()), x.ndim()});
      if (asker.reads_elements()) {
        arrival.numbers = x.to_vector<int64_t>();
        std::ranges::transform(arrival.numbers, std::back_inserter(arrival.signature),
                               [](int64_t number) { return number < 0; });
        continue;
      }
      carried.push_back(x);
      arrival.numbers.insert(arrival.numbers.end(), x.shape().begin(), x.shape().end());
    }
  }
  std::ranges::for_each(carried, [&](Tensor& x) { x = row_major_on(tracer_.options().device, x); });
  arrival.values = std::move(values);
  return arrival;
}

Runner::SegmentRef Runner::trace(const Segment& asker, const Arrival& arrival,
                                 std::vector<int64_t> sizes, bool pins_sizes) const {
  auto segment = std::make_shared<Segment>(Segment{.signature = arrival.signature,
                                                   .progress = asker.progress,
                                                   .placeholders = asker.placeholders,
                                                   .symbols = asker.symbols});
  segment->progress.pins_sizes = pins_sizes;
  Guards guards(segment->symbols, sizes);
  const auto next_size = [&](bool may_change) -> Dim {
    const size_t index = segment->fixed.size();
    const int64_t number = arrival.numbers[index];
    if (magnitude_of(number) == 0 || !(may_change || asker.has_seen_change(arrival, index))) {
      segment->fixed.emplace_back(number);
      return number;
    }
    segment->fixed.emplace_back();
    sizes.push_back(magnitude_of(number));
    segment->symbols.push_back(size_symbol(fmt::format("s{}", segment->symbols.size()), 1));
    return number < 0 ? -segment->symbols.back() : segment->symbols.back();
  };
  const bool is_first = &asker == root_.get();
  // An extent is the one that its question gave, or the first of its name, in the runs where it is.
  std::map<std::string, Dim> named;
  const auto extent_of = [&](size_t place, size_t axis) {
    const auto& port = is_first && ports_ ? (*ports_)[place].shape : std::nullopt;
    const auto* name = port ? std::get_if<std::string>(&(*port)[axis]) : nullptr;
    const bool is_given =
        place < asker.question.shapes.size() && axis < asker.question.shapes[place].size();
    const Dim own = next_size(name != nullptr || is_given);
    const Dim expected = is_given ? asker.question.shapes[place][axis]
                         : name != nullptr && !name->empty()
                             ? named.try_emplace(*name, own).first->second
                             : own;
    return guards.equal(own, expected) && !own.is_constant() ? expected : own;
  };
  Values values = arrival.values;
  if (asker.reads_elements()) {
    std::ranges::generate(values[0].known.emplace(arrival.numbers),
                          [&] { return next_size(arrival.numbers.size() == 1); });
  }
  for (size_t place = 0; place < values.size() && !asker.reads_elements(); ++place) {
    for (Tensor& x : values[place].tensors()) {
      Shape shape = x.shape();
      std::ranges::generate(shape,
                            [&, axis = size_t{0}]() mutable { return extent_of(place, axis++); });
      x = segment->placeholders.emplace_back(
          placeholder(shape, x.dtype(), tracer_.options().device));
    }
    if (is_first) {
      segment->progress.values[graph().inputs[place]] = values[place];
    }
  }
  segment->progress.answers.insert(segment->progress.answers.end(), is_first ? 0 : 1, values);

  const Tensor key = placeholder({}, DType::Int64);
  {
    const RandomKey drawing(key);
    segment->question = tracer_.advance(segment->progress, guards);
  }
  segment->is_last = segment->progress.next == graph().nodes.size();
  segment->conditions = graph::SizeEvaluator(segment->symbols, guards.conditions());
  segment->finish(key, segment->is_last && ports_, tracer_.options());
  return segment;
}

Runner::SegmentRef Runner::follow(const Segment& asker, const Arrival& arrival,
                                  std::vector<int64_t>& sizes, bool pins_sizes) const {
  const auto find = [&] {
    const auto lock = runtime::acquire(runtime::Lock::Traces);
    const auto found = std::ranges::find_if(asker.successors, [&](const SegmentRef& each) {
      return (each->progress.pins_sizes || !pins_sizes) && each->accepts(arrival, sizes);
    });
    return found == asker.successors.end() ? nullptr : *found;
  };
  if (SegmentRef known = find()) {
    return known;
  }
  const std::scoped_lock turn(tracing_);
  if (SegmentRef traced_meanwhile = find()) {
    return traced_meanwhile;
  }
  SegmentRef segment = trace(asker, arrival, sizes, pins_sizes);
  expect(segment->accepts(arrival, sizes), "a trace suits the run that it is made for");
  std::vector<SegmentRef> successors{segment};
  const auto lock = runtime::acquire(runtime::Lock::Traces);
  std::copy_n(asker.successors.begin(), std::min(asker.successors.size(), kMostSuccessors - 1),
              std::back_inserter(successors));
  asker.successors.swap(successors);
  return segment;
}

Values Runner::run(Values inputs, std::string* explanation) const {
  if (inputs.size() != graph().inputs.size()) {
    fail("the body of a loop takes {} values, and is given {}", graph().inputs.size(),
         inputs.size());
  }
  Values values = std::move(inputs);
  std::vector<Tensor> carried;
  std::vector<int64_t> sizes;
  for (SegmentRef segment = root_; !segment->is_last;) {
    const SegmentRef asker = segment;
    const Arrival arrival = receive(*asker, std::move(values), carried);
    const size_t earlier = sizes.size();
    segment = follow(*asker, arrival, sizes, false);
    if (!segment->piece.suits(sizes)) {
      // An op has taken two sizes for equal. With numbers it broadcasts one, or says what is wrong.
      sizes.resize(earlier);
      segment = follow(*asker, arrival, sizes, true);
    }
    carried = segment->piece.run(std::move(carried), sizes, explanation);
    values = segment->question.operands;
    auto next = carried.begin();
    for (Value& value : values) {
      std::ranges::generate(value.tensors(), [&] { return *next++; });
    }
    carried.erase(carried.begin(), next);
    values =
        segment->question.answer ? segment->question.answer(std::move(values)) : std::move(values);
  }
  return values;
}

}  // namespace frit::api::onnx
