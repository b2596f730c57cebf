poold_test(codec_test SOURCES codec_test.cc LIBRARIES poold_codec poold_test_cases)
