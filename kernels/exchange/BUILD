load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//executor:services",
    "//kernels/common",
    "//kernels/math",
    "//rendezvous/global",
])
