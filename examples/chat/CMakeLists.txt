find_package(CLI11 REQUIRED)

add_library(chat_parts OBJECT
  checkpoint.cpp conversation.cpp interrupt.cpp load.cpp measure.cpp model.cpp ranks.cpp
  sampler.cpp)
target_link_libraries(chat_parts PUBLIC example_text fmt::fmt)

add_executable(chat main.cpp)
target_link_libraries(chat PRIVATE chat_parts CLI11::CLI11)
# CLI11 takes several times as long to compile with optimization.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(FRIT_BUILD_TESTS)
  # tests/python/test_chat.py runs both programs.
  add_executable(chat_probe tests/probe.cpp)
  target_include_directories(chat_probe PRIVATE .)
  target_link_libraries(chat_probe PRIVATE chat_parts)
endif()
