#include "codegen/cpu/llvm/compile.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "codegen/cpu/llvm/emit.h"
#include "codegen/cpu/llvm/host_features.h"
#include "graph/ir/fail.h"

namespace frit::codegen::cpu {
namespace {

#if LLVM_VERSION_MAJOR >= 21
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

constexpr const char* kX86 = "x86_64-unknown-linux-gnu";
constexpr const char* kArm = "aarch64-unknown-linux-gnu";

const llvm::Target& architecture_of(const std::string& triple) {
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
      architecture_of(triple).createMCSubtargetInfo(TripleArgument(triple), cpu, features));
}

/// These are slow and gain nothing on kernels, whose loops are reduced already
/// (loops.h), whose selects are meant to stay free of branches, and whose instructions are in
/// a good order.
constexpr auto kSkippedPasses = std::to_array<std::string_view>({"canon-freeze",
                                                                 "consthoist",
                                                                 "early-ifcvt",
                                                                 "early-tailduplication",
                                                                 "expand-memcmp",
                                                                 "loop-reduce",
                                                                 "lrshrink",
                                                                 "machine-combiner",
                                                                 "machine-scheduler",
                                                                 "mergeicmps",
                                                                 "partially-inline-libcalls",
                                                                 "post-RA-sched",
                                                                 "postra-machine-sink",
                                                                 "replace-with-veclib",
                                                                 "shrink-wrap",
                                                                 "tailduplication",
                                                                 "x86-avoid-sfb",
                                                                 "x86-cmov-conversion",
                                                                 "x86-domain-reassignment",
                                                                 "x86-optimize-leas",
                                                                 "x86-partial-reduction"});

/// Takes the passes that LLVM offers, less those in `kSkippedPasses`.
class LeanPassManager : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* offered) override {
    std::unique_ptr<llvm::Pass> pass(offered);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info == nullptr ||
        std::ranges::count(kSkippedPasses, std::string_view(info->getPassArgument())) == 0) {
      PassManager::add(pass.release());
    }
  }
};

/// LLVM's code generator for one target, which serves one thread at a time. Setting one up takes as
/// long as a small kernel does.
class Backend {
 public:
  Backend(const schedule::Target& target, llvm::CodeGenFileType type) {
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine_.reset(architecture_of(target.triple)
                       .createTargetMachine(TripleArgument(target.triple), target.cpu,
                                            target.features, options, llvm::Reloc::PIC_));
    expect(!machine_->addPassesToEmitFile(passes_, stream_, nullptr, type), "LLVM can emit code");
  }

  std::string run(llvm::Module& module) {
    output_.clear();
    passes_.run(module);
    return std::string(output_);
  }

  llvm::DataLayout data_layout() const { return machine_->createDataLayout(); }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> output_;
  llvm::raw_svector_ostream stream_{output_};
  LeanPassManager passes_;
};

/// The backends for object code that no thread is using. They are never destroyed, since a static
/// object of the user's may compile at exit. No thread waits for the lock, which in a forked child
/// may be held for good: it does without.
class IdleBackends {
 public:
  std::unique_ptr<Backend> take(const schedule::Target& target) {
    if (const std::unique_lock lock{mutex_, std::try_to_lock}) {
      if (auto entry = backends_.extract(target.cpu + target.features)) {
        return std::move(entry.mapped());
      }
    }
    return std::make_unique<Backend>(target, llvm::CodeGenFileType::ObjectFile);
  }

  void give(const schedule::Target& target, std::unique_ptr<Backend> backend) {
    if (const std::unique_lock lock{mutex_, std::try_to_lock}) {
      backends_.emplace(target.cpu + target.features, std::move(backend));
    }
  }

 private:
  std::mutex mutex_;
  std::multimap<std::string, std::unique_ptr<Backend>> backends_;
};

void list_micro_kernels(schedule::Target& target) {
  const auto cpu = subtarget(target.triple, target.cpu, target.features);
  const auto has = [&](std::string_view name) {
    return name.empty() ||
           std::ranges::any_of(cpu->getAllProcessorFeatures(), [&](const auto& feature) {
             return name == feature.Key && cpu->hasFeature(feature.Value);
           });
  };
  for (const auto& [features, vector_bytes, kernel] : schedule::kMicroKernels) {
    if (vector_bytes >= target.vector_bytes && std::ranges::all_of(features, has)) {
      target.micro_kernels.push_back(kernel);
    }
  }
}

void name_host(schedule::Target& target) {
  const llvm::Triple host(llvm::sys::getProcessTriple());
  target.triple = host.isAArch64() ? kArm : host.isX86() ? kX86 : host.str();
  target.cpu = llvm::sys::getHostCPUName().str();
  llvm::SubtargetFeatures features;
  for (const auto& feature : host_features()) {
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
    list_micro_kernels(target);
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
  target.has_distant_shared_cache = avx512 && !cpu->checkFeatures("+sse4a");  // only AMD has that
  list_micro_kernels(target);
  return target;
}

bool host_can_run(const schedule::Target& target) {
  schedule::Target host;
  name_host(host);
  if (host.triple != target.triple) {
    return false;
  }
  const auto cpu = subtarget(target.triple, target.cpu, target.features);
  const auto offered = host_features();
  return std::ranges::none_of(cpu->getAllProcessorFeatures(), [&](const auto& feature) {
    const auto known = offered.find(feature.Key);
    return cpu->hasFeature(feature.Value) && known != offered.end() && !known->second;
  });
}

std::string compile(const Kernel& kernel, const std::string& symbol, const schedule::Target& target,
                    Format format) {
  static auto* const idle = new IdleBackends;
  std::unique_ptr<Backend> backend =
      format == Format::Object
          ? idle->take(target)
          : std::make_unique<Backend>(target, llvm::CodeGenFileType::AssemblyFile);
  llvm::LLVMContext context;
  context.setDiscardValueNames(format == Format::Object);
  llvm::Module module(kernel.name, context);
  module.setTargetTriple(TripleArgument(target.triple));
  module.setDataLayout(backend->data_layout());
  emit_llvm(kernel, symbol, target, module);

  std::string text;
  llvm::raw_string_ostream stream(text);
  if (llvm::verifyModule(module, &stream)) {
    internal_error(fmt::format("invalid LLVM IR in {}: {}", kernel.name, text));
  }
  if (format == Format::LlvmIr) {
    module.print(stream, nullptr);
    return text;
  }
  text = backend->run(module);
  if (format == Format::Object) {
    idle->give(target, std::move(backend));
  }
  return text;
}

}  // namespace frit::codegen::cpu
