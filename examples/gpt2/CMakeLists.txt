find_package(CLI11 REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)

add_library(gpt2_parts OBJECT decoder.cpp model.cpp tokenizer.cpp utf8.cpp vocabulary.cpp words.cpp)
target_include_directories(gpt2_parts SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(gpt2_parts
  PUBLIC frit::frit PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})

add_executable(gpt2 main.cpp)
target_link_libraries(gpt2 PRIVATE gpt2_parts CLI11::CLI11 fmt::fmt)

if(FRIT_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  add_executable(gpt2_test tests/decoder_test.cpp tests/text_test.cpp)
  target_include_directories(gpt2_test PRIVATE .)
  target_link_libraries(gpt2_test PRIVATE gpt2_parts GTest::gtest_main)
  target_compile_definitions(gpt2_test PRIVATE GPT2_PROGRAM="$<TARGET_FILE:gpt2>")
  add_dependencies(gpt2_test gpt2)
  add_test(NAME gpt2 COMMAND gpt2_test --gtest_brief=1)
  set_tests_properties(gpt2 PROPERTIES ENVIRONMENT FRIT_CACHE_DIR=)
endif()

# CLI11 and GoogleTest take several times as long to compile with optimization.
set_source_files_properties(main.cpp tests/decoder_test.cpp tests/text_test.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
