find_package(CLI11 REQUIRED)

add_executable(train checkpoint.cpp main.cpp model.cpp text.cpp)
target_link_libraries(train PRIVATE frit::frit CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

if(FRIT_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  add_executable(train_test tests/train_test.cpp)
  target_link_libraries(train_test PRIVATE frit::frit GTest::gmock_main)
  target_compile_definitions(train_test PRIVATE TRAIN_PROGRAM="$<TARGET_FILE:train>")
  if(FRIT_MPIRUN)
    target_compile_definitions(train_test PRIVATE MPIRUN="${FRIT_MPIRUN}")
  endif()
  add_dependencies(train_test train)
  add_test(NAME train COMMAND train_test --gtest_brief=1)
  set_tests_properties(train PROPERTIES ENVIRONMENT FRIT_CACHE_DIR=)
endif()

# CLI11 and GoogleTest take several times as long to compile with optimization.
set_source_files_properties(main.cpp tests/train_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
