# The libraries that frit itself is built from.

find_package(fmt REQUIRED)
find_package(TBB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(SLEEF_LIBRARY sleef REQUIRED)

# Debian and Ubuntu keep several versions of LLVM side by side. Take the newest that is known to work.
find_path(LLVM_DIR LLVMConfig.cmake PATH_SUFFIXES lib/cmake/llvm
  HINTS /usr/lib/llvm-22 /usr/lib/llvm-21 /usr/lib/llvm-20 /usr/lib/llvm-19)
find_package(LLVM CONFIG REQUIRED)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "frit needs LLVM 19 or later, and found ${LLVM_PACKAGE_VERSION} in ${LLVM_DIR}")
endif()

llvm_map_components_to_libnames(FRIT_LLVM_LIBRARIES
  OrcJIT X86CodeGen X86Desc X86Info AArch64CodeGen AArch64Desc AArch64Info)
add_library(frit_llvm INTERFACE)
target_include_directories(frit_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(frit_llvm INTERFACE ${FRIT_LLVM_LIBRARIES})
