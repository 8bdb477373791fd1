find_package(CLI11 REQUIRED)

add_library(gpt2_parts OBJECT decoder.cpp model.cpp)
target_link_libraries(gpt2_parts PUBLIC example_text)

add_executable(gpt2 main.cpp)
target_link_libraries(gpt2 PRIVATE gpt2_parts CLI11::CLI11 fmt::fmt)

if(FRIT_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  add_executable(gpt2_test tests/decoder_test.cpp)
  target_include_directories(gpt2_test PRIVATE .)
  target_link_libraries(gpt2_test PRIVATE gpt2_parts GTest::gtest_main)
  target_compile_definitions(gpt2_test PRIVATE GPT2_PROGRAM="$<TARGET_FILE:gpt2>")
  add_dependencies(gpt2_test gpt2)
  add_test(NAME gpt2 COMMAND gpt2_test --gtest_brief=1)
  set_tests_properties(gpt2 PROPERTIES ENVIRONMENT FRIT_CACHE_DIR=)
endif()

# CLI11 and GoogleTest take several times as long to compile with optimization.
set_source_files_properties(main.cpp tests/decoder_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
