/// Writes kernel IR. It shares equal values, folds integer constants, and places each pure value in
/// the outermost region that has its operands, so callers need not think about what is invariant.
/// It records the range and the affine form of each integer, which the emitters only read.
///
///   for i: for j: store(y, i*n + j, load(x, i) * 2)
///     ->   for i: { a = i*n;  b = load(x, i) * 2;  for j: store(y, a + j, b) }
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/ir/ir.h"
#include "codegen/ir/range_analysis.h"
#include "graph/ir/op.h"
#include "schedule/target.h"

namespace frit::codegen {

class Builder;

/// A handle on an SSA value. The default one is absent.
struct Value {
  Builder* builder = nullptr;
  int id = kNone;

  explicit operator bool() const { return id != kNone; }
  Type type() const;
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  /// The value of every lane, if that is a known constant.
  std::optional<Scalar> constant() const;
};

/// The lanes of a memory access that take part, and how many elements apart they lie.
struct ActiveLanes {
  Value count = {};
  Value mask = {};
  int64_t stride = 1;
  /// For a store: nothing will read it while it could stay in cache.
  bool is_non_temporal = false;
};

class Builder {
 public:
  /// Gives the buffer whose one int64 is the value of a symbolic Dim.
  using SizeBuffers = std::function<int(const Dim&)>;
  explicit Builder(const schedule::Target& target, SizeBuffers size_buffers = nullptr);
  const schedule::Target& target() const { return target_; }
  const Instruction& instruction(Value value) const { return kernel_.instructions[value.id]; }
  AffineForm form(Value value) const { return kernel_.forms[value.id]; }
  /// Whether an instruction's region has not ended, so that it can still be used.
  bool is_open(int id) const;
  /// How many regions enclose the value.
  int depth_of(Value value) const { return places_[value.id].depth; }

  Value constant(const Scalar& value, DType dtype, int lanes = 1);
  Value index(int64_t value) { return constant(value, DType::Int64); }
  /// A symbolic one is an argument of the kernel, plus a constant.
  Value index(const Dim& size);
  Value lane_numbers(DType dtype, int lanes);
  Value first_task();
  Value end_task();

  /// Makes it a GPU's kernel, of at most `blocks` blocks, and returns the number of the block.
  /// A thread may hold `most_held` elements of a value in its registers.
  Value begin_block(int64_t blocks, int threads, bool has_global_scratch, int most_held = 1);
  int most_held() const { return most_held_; }
  int threads() const { return kernel_.threads; }
  Value thread();
  void barrier();
  Value exchange(Value value, Value lane);
  Value load_matrices(int buffer, DType dtype, Value offset, bool transposes);
  Value multiply_fragments(const schedule::TensorCore& core, Value sums,
                           std::span<const Value> left, std::span<const Value> right);
  void atomic_add(int buffer, Value offset, Value value);
  Value compare_exchange(int buffer, Value offset, Value expected, Value desired);
  /// Promises that `load_invariant` would find `value` there, until the buffer is next written.
  void remember(int buffer, Value offset, Value value, ActiveLanes active);

  /// Arithmetic, a comparison or Select. Scalar operands are broadcast to the others' lanes.
  Value apply(Code code, std::vector<Value> operands);
  /// Convert, ZeroExtend, Bitcast or a half conversion, which keep the number of lanes.
  Value convert(Code code, Value value, DType dtype);
  Value broadcast(Value value, int lanes);
  Value shuffle(Value a, Value b, const std::vector<int>& lanes);
  Value any_lane(Value mask);
  Value dot(schedule::DotInstruction instruction, Value sum, Value first, Value second);
  Value library(graph::Op op, std::vector<Value> operands);

  int declare_buffer(BufferDeclaration declaration);
  /// A load that stays where it is written.
  Value load(int buffer, Type type, Value offset, ActiveLanes active = {});
  /// A load from memory that nothing writes within the enclosing `scope` or `when`. It is shared,
  /// and moves out of loops up to there, so its offset must be valid even if they never run. On a
  /// target with barriers it is shared but never moves.
  Value load_invariant(int buffer, Type type, Value offset, ActiveLanes active = {});
  void store(int buffer, Value offset, Value value, ActiveLanes active = {});
  void prefetch(int buffer, Value byte_offset, bool is_needed_soon = false);
  void sort_keys(int buffer, Value count, Value first, Value end);

  Value variable(Value initial);
  Value read(Value variable);
  void assign(Value variable, Value value);

  /// A loop that provably runs once is written as its body.
  void loop(Value begin, Value end, const Dim& step, const std::function<void(Value)>& body);
  /// Runs `body` until it returns false.
  void repeat(const std::function<Value()>& body);
  /// Pure values move out of `body` wherever their operands allow. To keep a costly one inside,
  /// compute it from a `read` made there.
  void when(Value condition, const std::function<void()>& body);
  void scope(const std::function<void()>& body);
  /// If `body` writes only pure instructions, its independent chains of them advance in turn. A
  /// processor looks too short a way ahead to overlap long chains that follow one another.
  void interleave(const std::function<void()>& body);

  Kernel finish(std::string name) &&;

 private:
  struct Place {
    int region = 0;
    int depth = 0;
  };
  struct OpenRegion {
    int region = 0;
    /// The depth that invariant loads cannot leave.
    int load_floor = 0;
  };
  struct Hash {
    size_t operator()(const Instruction& instruction) const;
  };

  int deepest_operand(const Instruction& instruction) const;
  AffineForm derive_form(int id) const;
  /// Gives the range of a value that has no operands to derive it from.
  Value with_range(Value value, const IntegerRange& range);
  Value create(Instruction instruction, int depth);
  Value append(Instruction instruction);
  Value share(Instruction instruction, int floor = 0);
  void nest(Value control, bool stops_loads, const std::function<void()>& body);
  Value control(Code code, std::vector<int> operands);
  Instruction memory_access(Code code, int buffer, Type type, std::vector<int> operands,
                            ActiveLanes active);

  const schedule::Target& target_;
  SizeBuffers size_buffers_;
  Kernel kernel_;
  int most_held_ = 1;
  std::vector<Place> places_;
  std::vector<IntegerRange> ranges_;
  std::vector<OpenRegion> open_;
  std::unordered_map<Instruction, int, Hash> shared_;
  /// With barriers: for each buffer, the values that loads are known to give.
  std::unordered_map<int, std::unordered_map<Instruction, int, Hash>> known_;
};

/// An operand beside a Value: another Value, or a number or a Dim that takes that Value's dtype.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number) : number_(number) {}

  Operand(const Dim& size) : size_(&size) {}

  Value beside(Value other) const;
  const Value& value() const { return value_; }

 private:
  Value value_;
  Scalar number_ = 0;
  const Dim* size_ = nullptr;
};

Value apply(Code code, const Operand& a, const Operand& b);
inline Value apply(Code code, Value a) { return a.builder->apply(code, {a}); }

inline Value operator+(const Operand& a, const Operand& b) { return apply(Code::Add, a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return apply(Code::Sub, a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return apply(Code::Mul, a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return apply(Code::Div, a, b); }
inline Value operator%(const Operand& a, const Operand& b) { return apply(Code::Rem, a, b); }
inline Value operator&(const Operand& a, const Operand& b) { return apply(Code::And, a, b); }
inline Value operator|(const Operand& a, const Operand& b) { return apply(Code::Or, a, b); }
inline Value operator^(const Operand& a, const Operand& b) { return apply(Code::Xor, a, b); }
inline Value operator<<(Value a, const Operand& b) { return apply(Code::ShiftLeft, a, b); }
inline Value operator>>(Value a, const Operand& b) { return apply(Code::ShiftRight, a, b); }
inline Value operator<(const Operand& a, const Operand& b) { return apply(Code::Less, a, b); }
inline Value operator>(const Operand& a, const Operand& b) { return apply(Code::Less, b, a); }
inline Value operator<=(const Operand& a, const Operand& b) { return apply(Code::LessEqual, a, b); }
inline Value operator>=(const Operand& a, const Operand& b) { return apply(Code::LessEqual, b, a); }
inline Value operator-(Value a) { return apply(Code::Neg, a); }
/// Flips every bit, or a mask.
inline Value operator~(Value a) { return a ^ -1; }
inline Value equal(const Operand& a, const Operand& b) { return apply(Code::Equal, a, b); }
inline Value not_equal(const Operand& a, const Operand& b) { return apply(Code::NotEqual, a, b); }
inline Value min(const Operand& a, const Operand& b) { return apply(Code::Min, a, b); }
inline Value max(const Operand& a, const Operand& b) { return apply(Code::Max, a, b); }
inline Value fma(Value a, const Operand& b, const Operand& c) {
  return a.builder->apply(Code::Fma, {a, b.beside(a), c.beside(a)});
}
/// At least one of the choices is a Value.
Value select(Value condition, const Operand& if_true, const Operand& if_false);
inline Value convert(Value a, DType dtype) { return a.builder->convert(Code::Convert, a, dtype); }
inline Value bitcast(Value a, DType dtype) { return a.builder->convert(Code::Bitcast, a, dtype); }

}  // namespace frit::codegen
