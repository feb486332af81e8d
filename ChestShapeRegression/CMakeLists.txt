shapeseg_install(ChestShapeRegression "ChestShapeRegressionLib;Resources" WITH_GENERIC_TESTS SCRIPTS ChestShapeRegression.py)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ChestShapeRegression.py)
endif()
