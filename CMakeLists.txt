cmake_minimum_required(VERSION 3.22)
project(frit VERSION 0.1.0 LANGUAGES C CXX)

option(FRIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_ONNX "Build the ONNX front end, if protobuf and the schema are there" ON)
option(FRIT_BUILD_PYTHON "Build the Python package, for a Python_EXECUTABLE that has nanobind" OFF)
set(FRIT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

frit_add_layer(graph fmt::fmt)
frit_add_layer(schedule frit_graph)
frit_add_layer(codegen frit_schedule PRIVATE frit_llvm)
frit_add_layer(runtime frit_codegen PRIVATE
  frit_llvm TBB::tbb ${SLEEF_LIBRARY} nlohmann_json::nlohmann_json)
frit_add_layer(api frit_graph frit_runtime PRIVATE nlohmann_json::nlohmann_json)
include(cmake/Viewer.cmake)
include(cmake/Onnx.cmake)

# LLVM is linked in and hidden: a second visible copy, such as Triton's, would crash the process.
add_library(frit SHARED)
add_library(frit::frit ALIAS frit)
target_link_libraries(frit PRIVATE ${FRIT_LAYERS} frit_onnx)
target_compile_features(frit PUBLIC cxx_std_20)
target_include_directories(frit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_options(frit PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
  LINKER:--wrap=__cxa_atexit # see src/runtime/support/exit.cpp
  LINKER:--gc-sections LINKER:-Bsymbolic-functions)
if(FRIT_SANITIZE)
  # A sanitizer's runtime lives in the executable.
  target_link_options(frit INTERFACE -fsanitize=${FRIT_SANITIZE})
else()
  target_link_options(frit PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(frit PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tools/fuzz/readers EXCLUDE_FROM_ALL)
  add_subdirectory(tools/gpu)
  add_subdirectory(tools/fuzz/graphs)
  add_subdirectory(tools/stress EXCLUDE_FROM_ALL)
endif()
if(FRIT_BUILD_EXAMPLES)
  add_subdirectory(examples/demo)
  add_subdirectory(examples/text)
  add_subdirectory(examples/gpt2)
  add_subdirectory(examples/chat)
  add_subdirectory(examples/train)
endif()
if(FRIT_BUILD_BENCHMARKS)
  add_subdirectory(tools/bench)
endif()
if(FRIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)
