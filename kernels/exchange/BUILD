load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//executor:services",
    "//kernels/common",
    "//kernels/math",
    "//rendezvous/global",
])

# Jobs work out the homes of their transfers as the kernels do.
alias(
    name = "home",
    actual = ":exchange",
    visibility = ["//services/jobs:__pkg__"],
)
