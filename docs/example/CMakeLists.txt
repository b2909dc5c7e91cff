cmake_minimum_required(VERSION 3.21)
project(wordcount CXX)

add_executable(wordcount main.cc counts.cc)
target_compile_features(wordcount PRIVATE cxx_std_17)

enable_testing()
add_test(NAME commonest COMMAND wordcount "to be or not to be, to go")
set_tests_properties(commonest PROPERTIES PASS_REGULAR_EXPRESSION "^3 to\n2 be\n")
