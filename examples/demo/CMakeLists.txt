add_executable(frit_demo main.cpp)
target_link_libraries(frit_demo PRIVATE frit::frit fmt::fmt)
