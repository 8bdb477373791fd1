#include "codegen/ir/builder.h"

#include <algorithm>
#include <bit>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::codegen {
namespace {

bool is_comparison(Code code) { return code >= Code::Equal && code <= Code::LessEqual; }

bool is_index_arithmetic(Code code, Type type) {
  return type == Type{DType::Int64, 1} && code >= Code::Add && code <= Code::Mul;
}

std::optional<int64_t> known_integer(Value value) {
  const std::optional<Scalar> known = value.constant();
  return known && !known->is_floating() ? std::optional(known->to<int64_t>()) : std::nullopt;
}

/// The result of an integer or mask operation, if it is known without computing anything.
Value simplify(Code code, Type type, const std::vector<Value>& x) {
  const std::optional<int64_t> a = known_integer(x[0]);
  if (code == Code::Select && a) {
    return x[*a != 0 ? 1 : 2];
  }
  if (code == Code::Select && x[1].id == x[2].id) {
    return x[1];
  }
  if (x.size() != 2) {
    return {};
  }
  const std::optional<int64_t> b = known_integer(x[1]);
  if (const auto folded = a && b ? fold(code, *a, *b) : std::nullopt) {
    return x[0].builder->constant(*folded, type.dtype, type.lanes);
  }
  const auto resolve = [&](int64_t neutral, std::optional<int64_t> absorbing) -> Value {
    if (a == neutral || (b && b == absorbing)) {
      return x[1];
    }
    return b == neutral || (a && a == absorbing) ? x[0] : Value{};
  };
  const int64_t ones = type.dtype == DType::Bool ? 1 : -1;
  switch (code) {
    case Code::Add:
    case Code::Xor:
      return resolve(0, std::nullopt);
    case Code::Or:
      return resolve(0, ones);
    case Code::Mul:
      return resolve(1, 0);
    case Code::And:
      return resolve(ones, 0);
    case Code::Sub:
      return b == 0 ? x[0] : Value{};
    case Code::Div:
      return b == 1 ? x[0] : Value{};
    default:
      return {};
  }
}

/// Moves the constants of an index outward, to (i + j) + 3 from (i + 1) + (j + 2). Neighbouring
/// accesses then share one register, and differ in a displacement. Absent if there is none to move.
Value gather_constants(Code code, Value left, Value right) {
  Builder& builder = *left.builder;
  const AffineForm a = builder.form(left);
  const AffineForm b = builder.form(right);
  const Value x{&builder, a.varying};
  const Value y{&builder, b.varying};
  const auto folded = [&] { return builder.index(*fold(code, a.constant, b.constant)); };
  if (!x && code != Code::Sub) {
    return builder.apply(code, {right, left});
  }
  if (code == Code::Mul) {
    return !y && a.constant != 0 ? x * right + folded() : Value{};
  }
  if (!y) {
    return code == Code::Sub || a.constant != 0 ? x + folded() : Value{};
  }
  if (code == Code::Sub && x.id == y.id) {
    return folded();
  }
  return x && (a.constant != 0 || b.constant != 0) ? builder.apply(code, {x, y}) + folded()
                                                   : Value{};
}

std::vector<int> ids_of(const std::vector<Value>& values) {
  std::vector<int> ids(values.size());
  std::ranges::transform(values, ids.begin(), &Value::id);
  return ids;
}

}  // namespace

Type Value::type() const { return builder->instruction(*this).type; }

std::optional<Scalar> Value::constant() const {
  const Instruction& instruction = builder->instruction(*this);
  if (instruction.code != Code::Constant) {
    return std::nullopt;
  }
  return graph::from_bits(instruction.immediate, instruction.type.dtype);
}

size_t Builder::Hash::operator()(const Instruction& instruction) const {
  const auto immediate = static_cast<size_t>(instruction.immediate);
  size_t hash = static_cast<size_t>(instruction.code) + 64 * immediate + (immediate >> 32);
  for (const int operand : instruction.operands) {
    hash = hash * 1000003 + operand;
  }
  return hash;
}

Builder::Builder(const schedule::Target& target, SizeBuffers size_buffers)
    : target_(target), size_buffers_(std::move(size_buffers)), open_(1) {
  kernel_.regions.emplace_back();
}

Value Builder::create(Instruction instruction, int depth) {
  expect(deepest_operand(instruction) <= depth, "an instruction follows its operands");
  const auto id = static_cast<int>(places_.size());
  ranges_.push_back(range_of(instruction, ranges_));
  kernel_.instructions.push_back(std::move(instruction));
  places_.push_back({open_[depth].region, depth});
  kernel_.forms.push_back(derive_form(id));
  return {this, id};
}

AffineForm Builder::derive_form(int id) const {
  const auto& [code, type, operands, immediate, list] = kernel_.instructions[id];
  if (code == Code::Constant && type == Type{DType::Int64, 1}) {
    return {kNone, immediate};
  }
  if (!is_index_arithmetic(code, type)) {
    return code == Code::Loop ? AffineForm{.varying = id, .loop = id, .stride = 1} : AffineForm{id};
  }
  const AffineForm& a = kernel_.forms[operands[0]];
  const AffineForm& b = kernel_.forms[operands[1]];
  AffineForm form = code == Code::Add && b.varying == kNone ? AffineForm{operands[0], b.constant}
                                                            : AffineForm{id};
  const auto moves_evenly = [&](int x) {
    return places_[x].depth < places_[id].depth || kernel_.forms[x].loop != kNone;
  };
  if (std::ranges::all_of(operands, moves_evenly) && (code != Code::Mul || b.varying == kNone)) {
    form.loop = std::max(a.loop, b.loop);  // the inner of two loops is made later
    const auto stride = [&](const AffineForm& x) { return x.loop == form.loop ? x.stride : 0; };
    form.stride = *fold(code, stride(a), code == Code::Mul ? b.constant : stride(b));
  }
  return form;
}

Value Builder::with_range(Value value, const IntegerRange& range) {
  ranges_[value.id] = range;
  return value;
}

bool Builder::is_open(int id) const {
  const auto [region, depth] = places_[id];
  return depth < std::ssize(open_) && open_[depth].region == region;
}

int Builder::deepest_operand(const Instruction& instruction) const {
  int depth = 0;
  for (const int operand : instruction.operands) {
    if (operand != kNone) {
      expect(is_open(operand), "a value is used only within its region");
      depth = std::max(depth, places_[operand].depth);
    }
  }
  return depth;
}

Value Builder::append(Instruction instruction) {
  const Value value = create(std::move(instruction), static_cast<int>(open_.size()) - 1);
  kernel_.regions[open_.back().region].push_back(value.id);
  return value;
}

Value Builder::share(Instruction instruction, int floor) {
  const int depth = std::max(floor, deepest_operand(instruction));
  int& id = shared_.try_emplace(instruction, kNone).first->second;
  if (id == kNone || !is_open(id) || places_[id].depth < floor) {
    id = create(std::move(instruction), depth).id;
    kernel_.regions[open_[depth].region].push_back(id);
  }
  return {this, id};
}

Value Builder::constant(const Scalar& value, DType dtype, int lanes) {
  return share(
      {Code::Constant, {dtype, lanes}, {}, static_cast<int64_t>(graph::to_bits(value, dtype))});
}

Value Builder::index(const Dim& size) {
  if (size.is_constant()) {
    return index(size.value());
  }
  const int64_t constant = graph::constant_term(size);
  const Dim varying = size - constant;
  const Value loaded =
      share(memory_access(Code::Load, size_buffers_(varying), {}, {index(0).id}, {}));
  if (target_.uses_size_ranges()) {
    with_range(loaded, {{graph::lower_bound(varying), graph::upper_bound(varying)},
                        std::countr_zero<uint64_t>(graph::known_divisor(varying))});
  }
  return loaded + constant;
}

Value Builder::lane_numbers(DType dtype, int lanes) { return share({Code::Lanes, {dtype, lanes}}); }
Value Builder::first_task() { return share({Code::FirstTask, {}}); }
Value Builder::end_task() { return share({Code::EndTask, {}}); }

Value Builder::begin_block(int64_t blocks, int threads, bool has_global_scratch, int most_held) {
  most_held_ = most_held;
  kernel_.threads = threads;
  kernel_.has_global_scratch = has_global_scratch;
  return blocks == 1 ? index(0) : with_range(first_task(), {{0, blocks - 1}});
}

Value Builder::thread() { return with_range(share({Code::Thread, {}}), {{0, threads() - 1}}); }

void Builder::barrier() { append({Code::Barrier, {}}); }

Value Builder::exchange(Value value, Value lane) {
  return append({Code::Exchange, value.type(), {value.id, lane.id}});
}

Value Builder::load_matrices(int buffer, DType dtype, Value offset, bool transposes) {
  return append({Code::LoadMatrices,
                 {DType::Int32, 4},
                 {(offset * size_of(dtype)).id},
                 buffer,
                 {transposes ? 1 : 0}});
}

Value Builder::multiply_fragments(const schedule::TensorCore& core, Value sums,
                                  std::span<const Value> left, std::span<const Value> right) {
  std::vector<int> operands{sums.id};
  for (const std::span<const Value> words : {left, right}) {
    std::ranges::transform(words, std::back_inserter(operands), &Value::id);
  }
  return append({Code::Mma, sums.type(), operands, &core - schedule::kTensorCores.data()});
}

void Builder::atomic_add(int buffer, Value offset, Value value) {
  known_.erase(buffer);
  append({Code::AtomicAdd, value.type(), {offset.id, value.id}, buffer});
}

Value Builder::compare_exchange(int buffer, Value offset, Value expected, Value desired) {
  known_.erase(buffer);
  return append(
      {Code::CompareExchange, desired.type(), {offset.id, expected.id, desired.id}, buffer});
}

void Builder::remember(int buffer, Value offset, Value value, ActiveLanes active) {
  known_[buffer][memory_access(Code::Load, buffer, value.type(), {offset.id}, active)] = value.id;
}

Value Builder::apply(Code code, std::vector<Value> operands) {
  Type type{operands.back().dtype(), 1};
  expect(operands[code == Code::Select ? 1 : 0].dtype() == type.dtype, "operands share a dtype");
  for (const Value& operand : operands) {
    type.lanes = std::max(type.lanes, operand.lanes());
  }
  for (Value& operand : operands) {
    operand = broadcast(operand, type.lanes);
  }
  type.dtype = is_comparison(code) ? DType::Bool : type.dtype;
  Value simpler = simplify(code, type, operands);
  if (!simpler && is_index_arithmetic(code, type)) {
    simpler = gather_constants(code, operands[0], operands[1]);
  }
  return simpler ? simpler : share({code, type, ids_of(operands)});
}

Value Builder::convert(Code code, Value value, DType dtype) {
  if (value.dtype() == dtype) {
    return value;
  }
  if (const std::optional<Scalar> known = value.constant()) {
    if (code == Code::Convert) {
      return constant(*known, dtype, value.lanes());
    }
    if (code == Code::Bitcast || code == Code::ZeroExtend) {
      return share({Code::Constant, {dtype, value.lanes()}, {}, instruction(value).immediate});
    }
  }
  return share({code, {dtype, value.lanes()}, {value.id}});
}

Value Builder::broadcast(Value value, int lanes) {
  if (value.lanes() == lanes) {
    return value;
  }
  expect(value.lanes() == 1, "only a scalar is broadcast");
  if (value.constant()) {
    return share({Code::Constant, {value.dtype(), lanes}, {}, instruction(value).immediate});
  }
  return share({Code::Broadcast, {value.dtype(), lanes}, {value.id}});
}

Value Builder::shuffle(Value a, Value b, const std::vector<int>& lanes) {
  const Type type{a.dtype(), static_cast<int>(lanes.size())};
  return share({Code::Shuffle, type, {a.id, b.id}, 0, {lanes.begin(), lanes.end()}});
}

Value Builder::any_lane(Value mask) {
  return mask.lanes() == 1 ? mask : share({Code::AnyLane, {DType::Bool}, {mask.id}});
}

Value Builder::dot(schedule::DotInstruction instruction, Value sum, Value first, Value second) {
  return share({Code::Dot,
                sum.type(),
                {sum.id, broadcast(first, sum.lanes()).id, broadcast(second, sum.lanes()).id},
                static_cast<int64_t>(instruction)});
}

Value Builder::library(graph::Op op, std::vector<Value> operands) {
  const int lanes = std::max(operands.front().lanes(), operands.back().lanes());
  for (Value& operand : operands) {
    operand = broadcast(operand, lanes);
  }
  return share({Code::Library, operands[0].type(), ids_of(operands), static_cast<int64_t>(op)});
}

int Builder::declare_buffer(BufferDeclaration declaration) {
  kernel_.buffers.push_back(declaration);
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

Instruction Builder::memory_access(Code code, int buffer, Type type, std::vector<int> operands,
                                   ActiveLanes active) {
  for (const int id : {operands[0], active.mask.id}) {
    const int lanes = id == kNone ? 1 : kernel_.instructions[id].type.lanes;
    expect(lanes == 1 || lanes == type.lanes, "an offset or mask has one lane, or the value's");
  }
  const bool all_counted = active.count && known_integer(active.count) >= type.lanes;
  const bool all_set = active.mask && known_integer(active.mask) == 1;
  operands.push_back(all_counted ? kNone : active.count.id);
  operands.push_back(all_set ? kNone : active.mask.id);
  return {
      code, type, std::move(operands), buffer,
      active.is_non_temporal ? std::vector<int64_t>{active.stride, 1} : std::vector{active.stride}};
}

Value Builder::load(int buffer, Type type, Value offset, ActiveLanes active) {
  return append(memory_access(Code::Load, buffer, type, {offset.id}, active));
}

Value Builder::load_invariant(int buffer, Type type, Value offset, ActiveLanes active) {
  Instruction load = memory_access(Code::Load, buffer, type, {offset.id}, active);
  if (!target_.has_barriers()) {
    return share(std::move(load), open_.back().load_floor);
  }
  int& id = known_[buffer].try_emplace(load, kNone).first->second;
  if (id == kNone || !is_open(id)) {
    id = append(std::move(load)).id;
  }
  return {this, id};
}

void Builder::store(int buffer, Value offset, Value value, ActiveLanes active) {
  known_.erase(buffer);
  append(memory_access(Code::Store, buffer, value.type(), {offset.id, value.id}, active));
}

void Builder::prefetch(int buffer, Value byte_offset, bool is_needed_soon) {
  append({Code::Prefetch, {}, {byte_offset.id, constant(is_needed_soon, DType::Bool).id}, buffer});
}

void Builder::sort_keys(int buffer, Value count, Value first, Value end) {
  append({Code::SortKeys, {}, {count.id, first.id, end.id}, buffer});
}

Value Builder::variable(Value initial) {
  return append({Code::Variable, initial.type(), {initial.id}});
}

Value Builder::read(Value variable) { return append({Code::Read, variable.type(), {variable.id}}); }

void Builder::assign(Value variable, Value value) {
  value = broadcast(value, variable.lanes());
  expect(value.type() == variable.type(), "a variable keeps its type");
  append({Code::Assign, {}, {variable.id, value.id}});
}

Value Builder::control(Code code, std::vector<int> operands) {
  const auto region = static_cast<int>(kernel_.regions.size());
  kernel_.regions.emplace_back();
  open_.push_back({region, open_.back().load_floor});
  return create({code, {}, std::move(operands), region}, static_cast<int>(open_.size()) - 1);
}

// The control instruction joins its parent last, after all that has moved out of its region.
void Builder::nest(Value control, bool stops_loads, const std::function<void()>& body) {
  if (stops_loads) {
    open_.back().load_floor = depth_of(control);
  }
  body();
  open_.pop_back();
  kernel_.regions[open_.back().region].push_back(control.id);
}

void Builder::loop(Value begin, Value end, const Dim& step,
                   const std::function<void(Value)>& body) {
  const std::optional<int64_t> length = begin.id == end.id ? 0 : known_integer(end - begin);
  if (length && *length <= std::max<int64_t>(graph::lower_bound(step), 1)) {
    if (*length > 0) {
      body(begin);
    }
    return;
  }
  const Value counter = control(Code::Loop, {begin.id, end.id, index(step).id});
  nest(counter, false, [&] { body(counter); });
}

void Builder::repeat(const std::function<Value()>& body) {
  const Value again = variable(constant(true, DType::Bool));
  nest(control(Code::While, {again.id}), false, [&] { assign(again, body()); });
}

void Builder::when(Value condition, const std::function<void()>& body) {
  if (known_integer(condition) != 0) {
    nest(control(Code::If, {condition.id}), true, body);
  }
}

void Builder::scope(const std::function<void()>& body) { when(constant(true, DType::Bool), body); }

void Builder::interleave(const std::function<void()>& body) {
  const int region = open_.back().region;
  const size_t before = kernel_.regions[region].size();
  body();
  const std::span added = std::span(kernel_.regions[region]).subspan(before);
  std::unordered_map<int, int> levels;
  for (const int id : added) {
    if (!is_pure(kernel_.instructions[id].code)) {
      return;
    }
    int level = 0;
    for (const int operand : kernel_.instructions[id].operands) {
      level = std::max(level, levels[operand]);
    }
    levels[id] = level + 1;
  }
  std::ranges::stable_sort(added, {}, [&](int id) { return levels[id]; });
}

Kernel Builder::finish(std::string name) && {
  kernel_.name = std::move(name);
  for (int id = 0; id < std::ssize(ranges_); ++id) {
    kernel_.guarantees.push_back(guarantees_of(kernel_, id, ranges_));
  }
  remove_dead_code(kernel_);
  return std::move(kernel_);
}

Value Operand::beside(Value other) const {
  if (size_ != nullptr) {
    return convert(other.builder->index(*size_), other.dtype());
  }
  return value_ ? value_ : other.builder->constant(number_, other.dtype());
}

Value apply(Code code, const Operand& a, const Operand& b) {
  const Value model = a.value() ? a.value() : b.value();
  return model.builder->apply(code, {a.beside(model), b.beside(model)});
}

Value select(Value condition, const Operand& if_true, const Operand& if_false) {
  const Value model = if_true.value() ? if_true.value() : if_false.value();
  return model.builder->apply(Code::Select,
                              {condition, if_true.beside(model), if_false.beside(model)});
}

}  // namespace frit::codegen
