package(default_visibility = ["//visibility:public"])

exports_files([
    "launcher.sh",
    "run_digest.py",
    "run_pytest.py",
])

py_binary(
    name = "pack",
    srcs = ["pack.py"],
)
