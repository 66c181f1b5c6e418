load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "scratch",
    testonly = True,
    srcs = ["scratch.c"],
    hdrs = ["scratch.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//io/files",
        "//tests/support",
    ],
)

cmocka_tests(deps = [
    ":scratch",
    "//third_party:zlib",
])
