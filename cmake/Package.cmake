# libkilter, its headers, and the files that find_package(kilter) reads.
include(CMakePackageConfigHelpers)

# Symbols are hidden, but for those of the files that define what include/kilter declares.
get_target_property(public_sources kilter_engine_api SOURCES)
foreach(name IN ITEMS dtype forest tensor)
  list(APPEND public_sources "${PROJECT_SOURCE_DIR}/src/base/${name}.cc")
endforeach()
set_property(SOURCE ${public_sources} TARGET_DIRECTORY kilter_base kilter_engine_api APPEND PROPERTY
  COMPILE_OPTIONS -fvisibility=default -fvisibility-inlines-hidden -fno-semantic-interposition)

add_library(kilter_shared SHARED $<TARGET_OBJECTS:kilter_engine_api>)
add_library(kilter::kilter ALIAS kilter_shared)
target_link_libraries(kilter_shared PRIVATE kilter_engine_api)
target_link_options(kilter_shared PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/libkilter.map" LINKER:-Bsymbolic-functions LINKER:--no-undefined)
target_include_directories(kilter_shared INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
set_target_properties(kilter_shared PROPERTIES
  OUTPUT_NAME kilter
  EXPORT_NAME kilter
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/libkilter.map"
  INSTALL_RPATH $ORIGIN
  BUILD_WITH_INSTALL_RPATH ON) # the padding that CMake would leave hides the dependencies from it

set(package_dir lib/cmake/kilter)
configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/kilterConfig.cmake.in" kilterConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(kilterConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS kilter_shared EXPORT kilterTargets RUNTIME_DEPENDENCY_SET needed
  LIBRARY DESTINATION lib COMPONENT library)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/kilter" DESTINATION include COMPONENT library)
install(EXPORT kilterTargets NAMESPACE kilter:: DESTINATION ${package_dir} COMPONENT library)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kilterConfig.cmake" "${CMAKE_CURRENT_BINARY_DIR}/kilterConfigVersion.cmake"
  DESTINATION ${package_dir} COMPONENT library)

# For a prefix that must work without the toolchain: every library that it needs, but the system's own.
install(CODE "if(POLICY CMP0207)\n cmake_policy(SET CMP0207 NEW)\n endif()" COMPONENT dependencies EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET needed POST_EXCLUDE_REGEXES "^(/usr)?/lib"
  LIBRARY DESTINATION lib COMPONENT dependencies EXCLUDE_FROM_ALL)
