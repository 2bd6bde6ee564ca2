# Builds the example against an installed conrecon: cmake -S examples -B build-host -DCMAKE_PREFIX_PATH=PREFIX
# or, with -DCONRECON_GIT=URL, against one that it fetches and builds.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES C)

if(CONRECON_GIT)
  include(FetchContent)
  FetchContent_Declare(conrecon GIT_REPOSITORY ${CONRECON_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(conrecon)
elseif(NOT TARGET conrecon::conrecon)
  find_package(conrecon 0.1 REQUIRED)
endif()

add_executable(host host.c)
target_link_libraries(host PRIVATE conrecon::conrecon)

add_executable(host-static host.c)
target_link_libraries(host-static PRIVATE conrecon::static)
