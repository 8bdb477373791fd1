#include "graph/symbolic/evaluator.h"

#include <algorithm>

#include "graph/ir/fail.h"
#include "graph/symbolic/polynomial.h"

namespace frit::graph {

class SizeEvaluator::Compiler {
 public:
  Compiler(std::span<const Dim> symbols, std::vector<Operation>& operations)
      : symbols_(symbols), operations_(operations) {}

  int64_t register_of(const Dim& dim) {
    std::optional<int64_t> sum;
    const auto add = [&](int64_t term) { sum = sum ? emit({Code::Add, *sum, term}) : term; };
    for (const auto& [factors, coefficient] : Terms::of(dim)) {
      int64_t product = register_of(factors[0]);
      for (const Factor& factor : std::span(factors).subspan(1)) {
        product = emit({Code::Multiply, product, register_of(factor)});
      }
      add(coefficient == 1 ? product : emit({Code::Multiply, product, constant(coefficient)}));
    }
    if (Terms::constant_of(dim) != 0) {
      add(constant(Terms::constant_of(dim)));
    }
    return sum ? *sum : constant(0);
  }

 private:
  int64_t constant(int64_t value) { return emit({Code::Constant, value}); }

  int64_t emit(const Operation& operation) {
    const auto [known, is_new] = emitted_.emplace(operation, symbols_.size() + operations_.size());
    if (is_new) {
      operations_.push_back(operation);
    }
    return known->second;
  }

  int64_t register_of(const Factor& factor) {
    if (!of_symbol_.contains(factor->fingerprint)) {
      const Code code = factor->kind == Symbol::Kind::Quotient ? Code::Divide
                        : factor->kind == Symbol::Kind::Min    ? Code::Min
                                                               : Code::Max;
      of_symbol_.emplace(factor->fingerprint,
                         factor->kind == Symbol::Kind::Named ? place_of(factor->name)
                         : factor->kind == Symbol::Kind::Group
                             ? register_of(factor->left)
                             : emit({code, register_of(factor->left), register_of(factor->right)}));
    }
    return of_symbol_.at(factor->fingerprint);
  }

  int64_t place_of(const std::string& name) const {
    const auto found = std::ranges::find_if(
        symbols_, [&](const Dim& symbol) { return *name_of_symbol(symbol) == name; });
    if (found == symbols_.end()) {
      fail("the size symbol {} has no value: list it among the program's sizes", name);
    }
    return found - symbols_.begin();
  }

  std::span<const Dim> symbols_;
  std::vector<Operation>& operations_;
  std::map<Operation, int64_t> emitted_;
  std::map<Symbol::Fingerprint, int64_t> of_symbol_;
};

SizeEvaluator::SizeEvaluator(std::span<const Dim> symbols, std::span<const Dim> dims)
    : symbols_(symbols.size()) {
  Compiler compiler(symbols, operations_);
  for (const Dim& dim : dims) {
    results_.push_back(compiler.register_of(dim));
  }
}

std::vector<int64_t> SizeEvaluator::operator()(std::span<const int64_t> values) const {
  expect(values.size() == symbols_, "each symbol has a value");
  std::vector<int64_t> registers(symbols_ + operations_.size());
  auto result = std::ranges::copy(values, registers.begin()).out;
  for (const auto& [code, left, right] : operations_) {
    bool overflows = false;
    switch (code) {
      case Code::Constant:
        *result = left;
        break;
      case Code::Add:
        overflows = __builtin_add_overflow(registers[left], registers[right], &*result);
        break;
      case Code::Multiply:
        overflows = __builtin_mul_overflow(registers[left], registers[right], &*result);
        break;
      case Code::Divide:
        *result = (Dim(registers[left]) /= registers[right]).value();
        break;
      case Code::Min:
        *result = std::min(registers[left], registers[right]);
        break;
      case Code::Max:
        *result = std::max(registers[left], registers[right]);
        break;
    }
    if (overflows) {
      fail("a size overflows 64 bits: {} {} {}", registers[left], code == Code::Add ? '+' : '*',
           registers[right]);
    }
    ++result;
  }
  std::vector<int64_t> results(results_.size());
  std::ranges::transform(results_, results.begin(),
                         [&](int64_t place) { return registers[place]; });
  return results;
}

}  // namespace frit::graph
