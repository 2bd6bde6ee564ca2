# Builds the example against an installed conrecon: cmake -S examples -B build-host -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES C)

if(NOT TARGET conrecon::conrecon)
  find_package(conrecon 0.1 REQUIRED)
endif()

add_executable(host host.c)
target_link_libraries(host PRIVATE conrecon::conrecon)

add_executable(host-static host.c)
target_link_libraries(host-static PRIVATE conrecon::static)
