# One executable for each folder. They link the layers' objects, so that internals are in reach.

find_package(GTest CONFIG REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS reference/*.cpp support/*.cpp)
add_library(frit_test_support OBJECT ${support_sources})
target_include_directories(frit_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(frit_test_support PUBLIC ${FRIT_LAYERS} GTest::gmock)
target_precompile_headers(frit_test_support REUSE_FROM frit_graph)

# frit_add_test(NAME FOLDER [VARIABLE=value...]) runs a folder's tests as two processes. A process
# for each test would compile the kernels that they share over and over.
function(frit_add_test name folder)
  foreach(shard 0 1)
    add_test(NAME ${name}.${shard} COMMAND ${folder}_test --gtest_brief=1)
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard};${ARGN}")
  endforeach()
endfunction()

foreach(folder graph schedule codegen runtime api fuzz cuda)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "^cuda/(simulator|toolkit)/")
  add_executable(${folder}_test ${sources})
  # GoogleTest's macros take several times as long to compile with optimization.
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE frit_test_support ${FRIT_LAYERS} GTest::gmock_main)
endforeach()

target_link_libraries(runtime_test PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(fuzz_test PRIVATE frit_random_graphs)

target_precompile_headers(graph_test PRIVATE ${FRIT_COMMON_HEADERS} <gmock/gmock.h>)
foreach(folder schedule codegen runtime api fuzz cuda)
  target_precompile_headers(${folder}_test REUSE_FROM graph_test)
endforeach()

foreach(folder graph schedule codegen runtime api fuzz)
  frit_add_test(${folder} ${folder})
endforeach()

# What happens at exit depends on how the shared library is linked.
add_executable(exit_test exit_test.cpp)
target_link_libraries(exit_test PRIVATE frit::frit)
foreach(case plain forked busy)
  add_test(NAME exit.${case} COMMAND exit_test ${case})
endforeach()

find_program(CLANG_PROGRAM clang++-22)
foreach(compiler CMAKE_CXX_COMPILER CLANG_PROGRAM)
  if(${compiler})
    add_test(NAME refused_types.${compiler}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/refused_types.sh ${${compiler}})
  endif()
endforeach()

find_path(CUDA_HEADERS cublasLt.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  add_library(frit_abi_check OBJECT cuda/toolkit/abi_check.cpp)
  target_include_directories(frit_abi_check SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(frit_abi_check PRIVATE frit_runtime)
endif()

# Each variant starts from a seed of its own, so that together they cover more graphs.
frit_add_test(fuzz.checked fuzz FRIT_CHECK=1 FRIT_TEST_SEED=50000)
frit_add_test(fuzz.three_threads fuzz FRIT_THREADS=3 FRIT_TEST_SEED=10000)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  frit_add_test(fuzz.x86-64-v2 fuzz FRIT_CPU=x86-64-v2 FRIT_TEST_SEED=20000)
  frit_add_test(fuzz.x86-64 fuzz FRIT_CPU=x86-64 FRIT_TEST_SEED=30000)
endif()

# The tests start more ranks than there may be cores, and perhaps as root. They reach no other host.
find_program(MPIRUN_PROGRAM NAMES mpirun.openmpi)
if(MPIRUN_PROGRAM AND NOT CMAKE_CROSSCOMPILING AND NOT FRIT_SANITIZE)
  set(mpirun ${MPIRUN_PROGRAM} --allow-run-as-root --oversubscribe --mca btl self,vader)
  list(JOIN mpirun " " FRIT_MPIRUN)
  set(FRIT_MPIRUN ${FRIT_MPIRUN} PARENT_SCOPE)
  add_executable(ranks_test ranks/ranks_test.cpp)
  target_compile_options(ranks_test PRIVATE -O0)
  target_compile_definitions(ranks_test PRIVATE MPIRUN="${FRIT_MPIRUN}")
  target_link_libraries(ranks_test PRIVATE frit::frit GTest::gmock)
  add_test(NAME ranks COMMAND ranks_test --gtest_brief=1)
  add_test(NAME ranks.fuzz COMMAND ${mpirun} -n 3 $<TARGET_FILE:frit_random> --check mesh --count 15)
endif()

add_subdirectory(cuda/simulator)

# frit_add_gpu_test(NAME FOLDER FILTER [VARIABLE=value...]) runs tests on the simulator. Without
# FRIT_CUDA_PATH the same command runs them on a real GPU.
function(frit_add_gpu_test name folder filter)
  frit_add_test(${name} ${folder}
    GTEST_FILTER=${filter} FRIT_DEVICE=cuda FRIT_CUDA_PATH=${PROJECT_BINARY_DIR}/simulator ${ARGN})
  set_tests_properties(${name}.0 ${name}.1 PROPERTIES LABELS cuda)
  add_dependencies(${folder}_test frit_simulator)
endfunction()

frit_add_gpu_test(cuda cuda *)
frit_add_gpu_test(cuda.api api Table/*:Mesh.*)
frit_add_gpu_test(cuda.fuzz fuzz *MatchTheReference:*BadIndices* FRIT_TEST_SEED=40000)

if(FRIT_BUILD_EXAMPLES)
  target_include_directories(cuda_test PRIVATE
    ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/examples/gpt2)
  target_sources(cuda_test PRIVATE $<FILTER:$<TARGET_OBJECTS:gpt2_parts>,INCLUDE,model.cpp|decoder.cpp>)
else()
  set_source_files_properties(cuda/gpt2_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
