load("//kernels:family.bzl", "kernel_family")

kernel_family(
    copts = ["-O3"],
    deps = [
        "//kernels/array",
        "//kernels/common",
        "//kernels/math",
    ],
)
