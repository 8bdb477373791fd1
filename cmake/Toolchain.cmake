# Compiler and linker settings for everything in this project.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Without these two, ccache keeps nothing that uses a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE_PROGRAM})
  endif()

  # LLD links LLVM's archives several times as fast as the default linker.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld FRIT_HAS_LLD)
  if(FRIT_HAS_LLD)
    add_link_options(-fuse-ld=lld)
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The public headers export their names by a pragma. Clang would not carry an attribute of their
# namespace over to the definitions.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(FRIT_SANITIZE)
  add_compile_options(-fsanitize=${FRIT_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  # This check reads a signature that lies before each function, and generated code has none.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${FRIT_SANITIZE})
endif()
# A project that fetches frit may have no build type, and frit's own speed is its compile time.
add_compile_options($<$<CONFIG:>:-O2>)
# GCC 12 reports overlaps that cannot happen inside std::string (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# Clang finds that libstdc++ 12's stable_sort calls a function which the library has deprecated.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
