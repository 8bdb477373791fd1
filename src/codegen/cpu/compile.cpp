#include "codegen/cpu/compile.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "codegen/cpu/emit_llvm.h"
#include "graph/fail.h"

namespace frit::codegen::cpu {
namespace {

#if LLVM_VERSION_MAJOR >= 21
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

constexpr const char* kX86 = "x86_64-unknown-linux-gnu";
constexpr const char* kArm = "aarch64-unknown-linux-gnu";

const llvm::Target& backend_for(const std::string& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(TripleArgument(triple), error);
  if (backend == nullptr) {
    fail("only x86-64 and AArch64 are supported, not {}", triple);
  }
  return *backend;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu,
                                                 const std::string& features) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backend_for(triple).createMCSubtargetInfo(TripleArgument(triple), cpu, features));
}

/// Setting a machine up takes a millisecond, and one serves a single thread at a time.
llvm::TargetMachine& machine_for(const schedule::Target& target) {
  thread_local std::map<std::string, std::unique_ptr<llvm::TargetMachine>> machines;
  auto& machine = machines[target.triple + target.cpu + target.features];
  if (!machine) {
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(backend_for(target.triple)
                      .createTargetMachine(TripleArgument(target.triple), target.cpu,
                                           target.features, options, llvm::Reloc::PIC_));
  }
  return *machine;
}

void name_host(schedule::Target& target) {
  const llvm::Triple host(llvm::sys::getProcessTriple());
  target.triple = host.isAArch64() ? kArm : host.isX86() ? kX86 : host.str();
  target.cpu = llvm::sys::getHostCPUName().str();
  llvm::SubtargetFeatures features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    features.AddFeature(feature.first(), feature.second);
  }
  target.features = features.getString();
}

}  // namespace

schedule::Target describe_target(const std::string& name) {
  schedule::Target target{.cpu = name};
  if (name.empty()) {
    name_host(target);
  } else if (!subtarget(kX86, "", "")->isCPUStringValid(name)) {
    target.triple = kArm;
    if (!subtarget(kArm, "", "")->isCPUStringValid(name)) {
      fail("FRIT_CPU: '{}' is not a CPU that LLVM knows: try x86-64-v2, x86-64-v3 or x86-64-v4",
           name);
    }
  }
  if (target.triple == kArm) {
    target.sleef_variant = "advsimd";
    target.vector_bytes = 16;
    target.vector_registers = 32;
    return target;
  }
  const auto cpu = subtarget(target.triple, target.cpu, target.features);
  if (!cpu->checkFeatures("+64bit")) {
    fail("FRIT_CPU: '{}' is not a 64-bit CPU", name);
  }
  const bool avx512 = cpu->checkFeatures("+avx512f,+avx512bw,+avx512dq,+avx512vl");
  const bool avx2 = cpu->checkFeatures("+avx2,+fma");
  target.sleef_variant = avx512 ? "avx512f" : avx2 ? "avx2" : "sse2";
  target.vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
  target.vector_registers = avx512 ? 32 : 16;
  target.has_fma = cpu->checkFeatures("+fma");
  target.has_half_conversion = cpu->checkFeatures("+f16c");
  return target;
}

bool host_can_run(const schedule::Target& target) {
  schedule::Target host;
  name_host(host);
  if (host.triple != target.triple) {
    return false;
  }
  const auto cpu = subtarget(target.triple, target.cpu, target.features);
  const auto offered = llvm::sys::getHostCPUFeatures();
  return std::ranges::none_of(cpu->getAllProcessorFeatures(), [&](const auto& feature) {
    const auto known = offered.find(feature.Key);
    return cpu->hasFeature(feature.Value) && known != offered.end() && !known->second;
  });
}

std::string compile(const Kernel& kernel, const std::string& symbol, const schedule::Target& target,
                    Format format) {
  llvm::TargetMachine& machine = machine_for(target);
  llvm::LLVMContext context;
  llvm::Module module(kernel.name, context);
  module.setTargetTriple(TripleArgument(target.triple));
  module.setDataLayout(machine.createDataLayout());
  emit_llvm(kernel, symbol, target, module);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  if (llvm::verifyModule(module, &stream)) {
    internal_error(fmt::format("invalid LLVM IR in {}: {}", kernel.name, output.c_str()));
  }
  if (format == Format::LlvmIr) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    const auto type = format == Format::Object ? llvm::CodeGenFileType::ObjectFile
                                               : llvm::CodeGenFileType::AssemblyFile;
    expect(!machine.addPassesToEmitFile(passes, stream, nullptr, type), "LLVM can emit code");
    passes.run(module);
  }
  return std::string(output);
}

}  // namespace frit::codegen::cpu
