# libconrecon. Both forms come from one object in which every symbol but conrecon_* is local, so that ours cannot meet
# a host's.
find_program(GNU_LD NAMES ld.bfd ld REQUIRED)
add_library(conrecon_api OBJECT plugin/library/conrecon.c)
target_link_libraries(conrecon_api PRIVATE conrecon_plugin)
set(parts conrecon_plugin conrecon_ct conrecon_mri conrecon_calibration conrecon_dicom conrecon_recon)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
target_compile_options(conrecon_dicom PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
add_custom_command(OUTPUT libconrecon.o DEPENDS conrecon_api $<TARGET_OBJECTS:conrecon_api> ${parts}
                   COMMAND ${GNU_LD} -r --force-group-allocation -o libconrecon.o $<TARGET_OBJECTS:conrecon_api>
                           ${archives}
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=conrecon_* libconrecon.o VERBATIM)
add_custom_target(conrecon_object DEPENDS libconrecon.o)

set(needed ${NUMERICS_LINK_LIBRARIES} ${FORMATS_LINK_LIBRARIES} ${JSON_LINK_LIBRARIES} ${DNNL_LIBRARY} ${DCMDATA_LIBRARY}
           ${OFLOG_LIBRARY} ${OFSTD_LIBRARY} ${TLS_LINK_LIBRARIES} -lstdc++ -lm)
list(TRANSFORM OpenMP_C_LIBRARIES REPLACE ".*/lib(gomp|pthread)\\..*" "-l\\1" OUTPUT_VARIABLE threading)
list(APPEND needed ${threading})
foreach(form SHARED STATIC)
  string(TOLOWER ${form} name)
  add_library(conrecon_${name} ${form} ${PROJECT_BINARY_DIR}/libconrecon.o)
  add_dependencies(conrecon_${name} conrecon_object)
  target_link_libraries(conrecon_${name} PRIVATE ${needed})
  target_include_directories(conrecon_${name} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_LIST_DIR}>
                                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(conrecon_${name} PROPERTIES OUTPUT_NAME conrecon EXPORT_NAME ${name} LINKER_LANGUAGE C)
endforeach()
set_target_properties(conrecon_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME conrecon)
add_library(conrecon::conrecon ALIAS conrecon_shared)
add_library(conrecon::static ALIAS conrecon_static)
# OpenMP's idle threads run code of ours until they end, so a host's dlclose must not unmap it.
target_link_options(conrecon_shared PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(conreconConfigVersion.cmake COMPATIBILITY SameMajorVersion)
list(JOIN needed " " private_libraries)
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(plugin/library/conrecon.pc.in conrecon.pc @ONLY)

install(TARGETS conrecon_shared conrecon_static EXPORT conrecon)
install(FILES plugin/library/conrecon.h TYPE INCLUDE)
install(EXPORT conrecon NAMESPACE conrecon:: FILE conreconConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/conrecon)
install(FILES ${PROJECT_BINARY_DIR}/conreconConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/conrecon)
install(FILES ${PROJECT_BINARY_DIR}/conrecon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
