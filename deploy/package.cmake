# `cpack` in the build folder makes a Debian package. It needs dpkg-dev and file.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "conrecon's maintainers" CACHE STRING "Who answers for the package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Reconstructs raw CT and MRI scans into DICOM")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Research software, not a medical device.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# The other builds of OpenBLAS start threads of their own, or are not safe in ours.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-openmp)
set(CPACK_STRIP_FILES ON)
include(CPack)
