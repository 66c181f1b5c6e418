load("//kernels:family.bzl", "kernel_family")

kernel_family(
    copts = ["-O3"],
    deps = [
        "//base:on_demand",
        "//kernels/common",
    ],
)
