load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//graph:cluster",
    "//kernels/common",
])
