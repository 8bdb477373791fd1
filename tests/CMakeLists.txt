# One executable for each folder. They link the layers' objects, so that internals are in reach.

find_package(GTest CONFIG REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(frit_test_support OBJECT ${support_sources})
target_include_directories(frit_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(frit_test_support PUBLIC ${FRIT_LAYERS} GTest::gmock)

# frit_add_test(NAME FOLDER [VARIABLE=value...]) runs a folder's tests as two processes. A process
# for each test would compile the kernels that they share over and over.
function(frit_add_test name folder)
  foreach(shard 0 1)
    add_test(NAME ${name}.${shard} COMMAND ${folder}_test --gtest_brief=1)
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard};${ARGN}")
  endforeach()
endfunction()

foreach(folder graph schedule codegen runtime api random)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    # GoogleTest's macros take several times as long to compile with optimization.
    target_compile_options(${folder}_test PRIVATE -O0)
    target_link_libraries(${folder}_test PRIVATE frit_test_support ${FRIT_LAYERS} GTest::gmock_main)
    frit_add_test(${folder} ${folder})
  endif()
endforeach()

# Each variant starts from a seed of its own, so that together they cover more graphs.
if(TARGET random_test)
  frit_add_test(random.three_threads random FRIT_THREADS=3 FRIT_TEST_SEED=10000)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    frit_add_test(random.x86-64-v2 random FRIT_CPU=x86-64-v2 FRIT_TEST_SEED=20000)
    frit_add_test(random.x86-64 random FRIT_CPU=x86-64 FRIT_TEST_SEED=30000)
  endif()
endif()
