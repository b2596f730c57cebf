poold_pytest(package test_package.py POOLD_CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER})
