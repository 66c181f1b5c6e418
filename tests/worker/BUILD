load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "fixture",
    testonly = True,
    srcs = ["fixture.c"],
    hdrs = ["fixture.h"],
    copts = ["-O0"],
    visibility = ["//tests/worker:__subpackages__"],
    deps = [
        "//kernels",
        "//tests/support:fake_peer",
        "//tests/support:graphs",
        "//worker",
    ],
)

cmocka_tests(deps = [":fixture"])
