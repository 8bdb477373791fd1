/// Programs whose graphs have size symbols. Giving those their values makes an ordinary program,
/// which shares the kernels and has a number in place of each expression.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/compile/program.h"

namespace frit::runtime {

/// For `build_program`.
std::shared_ptr<const SymbolicProgram> build_symbolic(const graph::Graph& graph,
                                                      const Options& options,
                                                      std::string* explanation,
                                                      const Interrupt& interrupt);

/// What runs for some values of a program's symbols, in the order of `Graph::symbols`. A static
/// program takes none, stands for itself, and must outlive this.
///
/// Values that the graph's ops cannot take throw. Where a tensor is empty, this is a program of its
/// own, compiled now for these values, whose outputs may have other donors.
class SizedProgram {
 public:
  SizedProgram(const Program& program, std::span<const int64_t> values)
      : bound_(program.symbolic || !values.empty() ? bind(program, values) : nullptr),
        program_(bound_ ? bound_.get() : &program) {}

  const Program& operator*() const { return *program_; }
  const Program* operator->() const { return program_; }

 private:
  static std::shared_ptr<const Program> bind(const Program& program,
                                             std::span<const int64_t> values);

  std::shared_ptr<const Program> bound_;
  const Program* program_;
};

}  // namespace frit::runtime
