cmake_minimum_required(VERSION 3.20.6...3.28 FATAL_ERROR)

project(ShapeSeg)

# example.org stands in until the project has a public repository. Resources/ShapeSeg.json has the address too.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerShapeSeg")
set(EXTENSION_CONTRIBUTORS "The ShapeSeg developers")
set(EXTENSION_DESCRIPTION "Segments the aorta in a CT with or without contrast and measures it for EVAR planning. Outlines the lungs, heart and clavicles in a chest radiograph as editable curves. For research use only.")
set(EXTENSION_ICONURL "https://example.org/SlicerShapeSeg/raw/main/Resources/ShapeSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerShapeSeg/raw/main/docs/images/aorta-module.jpg https://example.org/SlicerShapeSeg/raw/main/docs/images/chest-module.jpg")
# The modules install torch themselves, after asking.
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Installs every file in the given folders, so that none can be forgotten. Slicer keeps each file's path relative to
# the calling CMakeLists.txt. Further arguments go to Slicer's macro.
function(shapeseg_install name folders)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    set(watch CONFIGURE_DEPENDS)
  endif()
  list(TRANSFORM folders REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/\\1/*")
  file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${watch} ${folders})
  list(FILTER scripts EXCLUDE REGEX "(^|/)(\\.|__pycache__/|CMakeLists\\.txt$)")
  set(resources ${scripts})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${name} ${ARGN} SCRIPTS ${scripts} RESOURCES ${resources})
endfunction()

# Of Training/, only the package and its script: a run's output may lie beside them.
shapeseg_install(ShapeSegEngine "shapeseg;shapeseg_slicer;Training/shapeseg_training" SCRIPTS Training/train.py)
add_subdirectory(AortaMA)
add_subdirectory(ChestShapeRegression)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
