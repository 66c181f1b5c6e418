load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "rig",
    testonly = True,
    srcs = ["rig.c"],
    hdrs = ["rig.h"],
    deps = [
        "//executor",
        "//kernels/array",
        "//kernels/indexing",
        "//kernels/io",
        "//kernels/saving",
        "//kernels/state",
        "//kernels/tables",
        "//kernels/training",
        "//tests/support",
        "//tests/support:graphs",
    ],
)

cmocka_tests(deps = [":rig"])
