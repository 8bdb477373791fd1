# Checks that are too slow or too large for the tests. docs/limits.md says how to run them.

foreach(name convert kernels large scaling threads)
  add_executable(frit_${name} ${name}.cpp)
  target_link_libraries(frit_${name} PRIVATE frit::frit fmt::fmt)
endforeach()
