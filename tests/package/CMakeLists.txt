# A user's project. run.sh copies it out of the checkout, beside the README's example.
cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES CXX)

if(FRIT_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(frit GIT_REPOSITORY ${FRIT_REPOSITORY} GIT_TAG ${FRIT_TAG})
  FetchContent_MakeAvailable(frit)
else()
  find_package(frit REQUIRED)
endif()

add_executable(example example.cpp)
target_link_libraries(example PRIVATE frit::frit)
target_compile_options(example PRIVATE -Wall -Wextra -Werror)
