# The tokenizer that gpt2 and chat share. They include its headers as "text/tokenizer.h".

find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

add_library(example_text STATIC
  from_gguf.cpp from_json.cpp tokenizer.cpp utf8.cpp vocabulary.cpp words.cpp)
target_include_directories(example_text PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(example_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(example_text
  PUBLIC frit::frit nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})

if(FRIT_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  add_executable(text_test tests/text_test.cpp)
  # GoogleTest takes several times as long to compile with optimization.
  target_compile_options(text_test PRIVATE -O0)
  target_link_libraries(text_test PRIVATE example_text GTest::gtest_main)
  add_test(NAME text COMMAND text_test --gtest_brief=1)
endif()
