load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "rig",
    testonly = True,
    srcs = ["rig.c"],
    hdrs = ["rig.h"],
    copts = ["-O0"],
    deps = [
        "//kernels",
        "//master",
        "//tests/support:fake_peer",
        "//tests/support:graphs",
    ],
)

cmocka_tests(deps = [
    ":rig",
    "//master:expiry",
    "//master:fan_out",
])
