cmake_minimum_required(VERSION 3.18)
project(tokenloom LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernel/*.cpp)
nanobind_add_module(_kernel NOMINSIZE NB_SUPPRESS_WARNINGS LTO ${sources})
target_include_directories(_kernel PRIVATE kernel)
target_link_libraries(_kernel PRIVATE Threads::Threads)
# Unigram's ties depend on rounding, so no sum may be fused with anything.
target_compile_options(_kernel PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  # What NumPy itself requires. Anything newer is chosen at run time.
  target_compile_options(_kernel PRIVATE -msse4.2 -mpopcnt)
  # GCC may borrow an MMX register and not clear it, which turns NumPy's next remainder into NaN.
  target_compile_options(_kernel PRIVATE -mno-mmx)
endif()

# Each folder is compiled as one file, which is far quicker. The backends in kernel/vector share
# their functions' names, so they stay apart.
set_target_properties(_kernel PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  get_filename_component(folder "${source}" DIRECTORY)
  get_filename_component(folder "${folder}" NAME)
  if(NOT folder STREQUAL "vector")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endif()
endforeach()

install(TARGETS _kernel LIBRARY DESTINATION tokenloom)
