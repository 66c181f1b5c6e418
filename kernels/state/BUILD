load("//kernels:family.bzl", "kernel_family")

kernel_family(
    deps = [
        "//graph/passes",
        "//kernels/common",
        "//kernels/math",
    ],
)
