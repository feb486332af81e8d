# Runs the project's CMakeLists.txt files with no Slicer build tree, and prints what Slicer's build would package:
#   cmake -P Resources/list_files.cmake

cmake_minimum_required(VERSION 3.20.6)

macro(project)
endmacro()

# The three files that Slicer would provide become an empty module of CMake's own.
macro(find_package)
  set(Slicer_USE_FILE CMakeParseArguments)
  set(Slicer_EXTENSION_GENERATE_CONFIG CMakeParseArguments)
  set(Slicer_EXTENSION_CPACK CMakeParseArguments)
endmacro()

function(add_subdirectory folder)
  set(CMAKE_CURRENT_SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
  include("${CMAKE_CURRENT_SOURCE_DIR}/CMakeLists.txt")
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS MODULE_SCRIPTS MODULE_RESOURCES)
    message(STATUS "file\t${file}\t${CMAKE_CURRENT_SOURCE_DIR}/${file}")
  endforeach()
endfunction()

get_filename_component(CMAKE_CURRENT_SOURCE_DIR "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
include("${CMAKE_CURRENT_SOURCE_DIR}/CMakeLists.txt")

foreach(field HOMEPAGE CONTRIBUTORS DESCRIPTION ICONURL SCREENSHOTURLS DEPENDS)
  message(STATUS "field\t${field}\t${EXTENSION_${field}}")
endforeach()
