load("//bazel:defs.bzl", "pytest_test")

py_library(
    name = "sources",
    testonly = True,
    srcs = glob(["**/*.py"]),
    data = ["//:project_files"] + glob(
        ["**"],
        exclude = [
            "**/*.py",
            "**/__pycache__/**",
            "BUILD",
        ],
    ),
    deps = [
        "//lfd",
        "//trainers",
    ],
)

# One target for each folder (//tests:sweep_test) and for each file at the top (//tests:imports_test).
[pytest_test(
    name = path.removeprefix("test_").removesuffix(".py") + "_test",
    path = "tests/" + path,
    deps = [":sources"],
) for path in {file.partition("/")[0]: None for file in glob(["**/test_*.py"])}]
