#include "runtime/compile/jit.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#if LLVM_VERSION_MAJOR >= 20
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

#include <algorithm>
#include <array>

#include "codegen/cpu/llvm/compile.h"
#include "graph/ir/fail.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/exec/sorting.h"
#include "runtime/support/locks.h"

// Any one function of SLEEF's: its address leads to the library that has the others.
extern "C" double Sleef_sin_u10(double);  // NOLINT(readability-identifier-naming)

namespace frit::runtime {
namespace {

namespace orc = llvm::orc;

constexpr const char* kSymbol = "kernel";

template <typename T>
T unwrap(llvm::Expected<T> result) {
  if (!result) {
    fail("cannot load a kernel: {}", llvm::toString(result.takeError()));
  }
  return std::move(*result);
}

void check(llvm::Error error) {
  if (error) {
    fail("cannot load a kernel: {}", llvm::toString(std::move(error)));
  }
}

/// Puts a kernel's constants on the pages of its code. Neighbouring kernels then have the same
/// protection and share one mapping, of the 65,530 that Linux allows a process.
class OneSegment : public orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(orc::MaterializationResponsibility& /*unused*/,
                        llvm::jitlink::LinkGraph& /*unused*/,
                        llvm::jitlink::PassConfiguration& passes) override {
    passes.PostPrunePasses.emplace_back([](llvm::jitlink::LinkGraph& graph) {
      using llvm::BitmaskEnumDetail::operator|;
      for (llvm::jitlink::Section& section : graph.sections()) {
        section.setMemProt(orc::MemProt::Read | orc::MemProt::Exec);
      }
      for (const llvm::jitlink::Symbol* symbol : graph.defined_symbols()) {
        if (symbol->isCallable() && symbol->getScope() == llvm::jitlink::Scope::Default) {
          function_bytes = symbol->getSize();
        }
      }
      return llvm::Error::success();
    });
  }
  llvm::Error notifyFailed(orc::MaterializationResponsibility& /*unused*/) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(orc::JITDylib& /*unused*/,
                                      orc::ResourceKey /*unused*/) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib& /*unused*/, orc::ResourceKey /*unused*/,
                                   orc::ResourceKey /*unused*/) override {}

  /// The size of the kernel that was linked last.
  static inline size_t function_bytes = 0;
};

class Linker {
 public:
  Linker()
      : session_(unwrap(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_),
        library_(session_.createBareJITDylib("helpers")) {
    layer_.addPlugin(std::make_unique<OneSegment>());
    check(library_.define(orc::absoluteSymbols(
        {{session_.intern(codegen::cpu::kSortSymbol),
          {orc::ExecutorAddr::fromPtr(&sort_keys), llvm::JITSymbolFlags::Exported}}})));
    Dl_info sleef;
    expect(dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &sleef) != 0, "SLEEF is loaded");
    library_.addGenerator(unwrap(orc::DynamicLibrarySearchGenerator::Load(sleef.dli_fname, 0)));
    // LLVM itself calls on libc: memset, or floor where the CPU has no such instruction.
    library_.addGenerator(unwrap(orc::DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
  }

  /// Each kernel has a library of its own, as all have one name.
  MachineCode link(const std::string& object) {
    const auto lock = acquire(Lock::Linker);
    orc::JITDylib& own = session_.createBareJITDylib(fmt::to_string(linked_++));
    own.addToLinkOrder(library_);
    check(layer_.add(own, llvm::MemoryBuffer::getMemBufferCopy(object)));
    const orc::ExecutorAddr address = unwrap(session_.lookup({&own}, kSymbol)).getAddress();
    const auto unload = [this, &own](void* /*unused*/) {
      const auto unloading = acquire(Lock::Linker);
      llvm::consumeError(session_.removeJITDylib(own));
    };
    return {address.toPtr<codegen::KernelFunction>(), OneSegment::function_bytes,
            std::shared_ptr<void>(nullptr, unload)};
  }

 private:
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  /// What kernels call.
  orc::JITDylib& library_;
  int64_t linked_ = 0;
};

}  // namespace

MachineCode load_kernel(const codegen::Kernel& kernel, const schedule::Target& target) {
  // Never destroyed, since a static object of the user's may still hold a kernel at exit.
  static auto* const linker = new Linker;
  const std::string key = fmt::format("{} {} {}\n{}", target.triple, target.cpu, target.features,
                                      codegen::structural_key(kernel));
  return linker->link(cached_or_compiled(kernel.name, key, [&] {
    return codegen::cpu::compile(kernel, kSymbol, target, codegen::cpu::Format::Object);
  }));
}

}  // namespace frit::runtime
