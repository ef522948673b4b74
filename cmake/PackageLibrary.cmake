# The target weir::weir, and its installation as the component "library".
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(weir_library INTERFACE)
add_library(weir::weir ALIAS weir_library)
set_target_properties(weir_library PROPERTIES EXPORT_NAME weir)
target_compile_features(weir_library INTERFACE cxx_std_20)
target_compile_definitions(weir_library INTERFACE WEIR_FIRST_TYPE_ID=${WEIR_FIRST_TYPE_ID})
target_include_directories(weir_library INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(weir_library INTERFACE $<LINK_ONLY:weir_actors> CAF::core)
if(WEIR_SANITIZE)
  target_link_options(weir_library INTERFACE -fsanitize=${WEIR_SANITIZE})
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/weir")
install(TARGETS weir_library weir_actors weir_runtime weir_dsl EXPORT weir COMPONENT library)
install(EXPORT weir NAMESPACE weir:: FILE weirTargets.cmake DESTINATION "${package_dir}" COMPONENT library)
install(DIRECTORY include/weir TYPE INCLUDE COMPONENT library)
configure_file(cmake/weirConfig.cmake.in weirConfig.cmake @ONLY)
write_basic_package_version_file(weirConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/Dependencies.cmake cmake/FindCAF.cmake "${PROJECT_BINARY_DIR}/weirConfig.cmake"
  "${PROJECT_BINARY_DIR}/weirConfigVersion.cmake" DESTINATION "${package_dir}" COMPONENT library)
