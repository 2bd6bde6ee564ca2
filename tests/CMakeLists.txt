pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_library(test_support STATIC support.c)
target_link_libraries(test_support PUBLIC conrecon_recon PkgConfig::CMOCKA)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE "/.*" "" folder ${source})
  string(REGEX REPLACE "/test_(.*)\\.c" "_\\1" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support conrecon_${folder})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# With -DCONRECON_FUZZ=ON and clang these are libFuzzer programs; otherwise each runs the files that it is given.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzzers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} fuzz/support.c $<$<NOT:$<BOOL:${CONRECON_FUZZ}>>:fuzz/replay.c>)
  target_link_libraries(${name} PRIVATE conrecon_plugin_server $<$<BOOL:${CONRECON_FUZZ}>:-fsanitize=fuzzer>)
endforeach()

# Beside a copy of the program, it stands in for the card.
add_library(emulated_device MODULE emulated_device.c)
target_link_libraries(emulated_device PRIVATE conrecon_recon)
set_target_properties(emulated_device PROPERTIES PREFIX "")
