# Installs the checkout that holds this port. Nothing is compiled, and a feature only brings the
# packages of its part, which the CMake package then finds.
set(VCPKG_BUILD_TYPE release)
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${SOURCE_PATH}/include/stepgraph/stepgraph.hpp")
  message(FATAL_ERROR "This port works only from packaging/vcpkg in a checkout of stepgraph.")
endif()

file(COPY "${SOURCE_PATH}/include/stepgraph" DESTINATION "${CURRENT_PACKAGES_DIR}/include")

# The values that cmake/meson.build gives. Only the way from one folder to the other matters.
set(version "${VERSION}")
string(REGEX MATCH "^[0-9]+" major "${VERSION}")
set(prefix "/prefix")
set(include_dir "include")
set(package_dir "share/${PORT}")
set(destination "${CURRENT_PACKAGES_DIR}/${package_dir}")
foreach(name IN ITEMS stepgraph-config.cmake stepgraph-config-version.cmake)
  configure_file("${SOURCE_PATH}/cmake/${name}.in" "${destination}/${name}" @ONLY)
endforeach()
file(COPY "${SOURCE_PATH}/cmake/stepgraph-targets.cmake" "${CMAKE_CURRENT_LIST_DIR}/usage"
  DESTINATION "${destination}")

vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
