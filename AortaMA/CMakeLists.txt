shapeseg_install(AortaMA "AortaMALib;Resources" WITH_GENERIC_TESTS SCRIPTS AortaMA.py)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AortaMA.py)
endif()
