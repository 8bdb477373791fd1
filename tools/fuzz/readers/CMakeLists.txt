# libFuzzer needs Clang, whatever builds the rest. Only the readers are compiled again, with
# coverage and sanitizers. The linker takes from an archive just the objects that it still lacks.

add_library(frit_uninstrumented STATIC)
target_link_libraries(frit_uninstrumented PUBLIC ${FRIT_LAYERS})

set(CMAKE_CXX_COMPILER clang++-22)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

# frit_add_fuzzer(NAME sources-under-src...) builds NAME.cpp as fuzz_NAME.
function(frit_add_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE ${sanitizers} -O1 -gline-tables-only
    -Wno-unknown-warning-option)
  # A read past a view of a header may stay within its string, where the sanitizer sees nothing.
  target_compile_definitions(fuzz_${name} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(fuzz_${name} PRIVATE ${sanitizers})
  target_link_libraries(fuzz_${name} PRIVATE frit_uninstrumented frit_llvm)
endfunction()

frit_add_fuzzer(npy api/io/file.cpp api/io/npy.cpp)
frit_add_fuzzer(safetensors api/io/file.cpp api/io/safetensors.cpp)
frit_add_fuzzer(gguf api/io/file.cpp api/io/gguf.cpp)
frit_add_fuzzer(disk_cache runtime/cache/disk_cache.cpp)
frit_add_fuzzer(einsum api/ops/einsum.cpp api/ops/labelled.cpp)
