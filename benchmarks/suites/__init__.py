"""One module a suite. Its ``run(bench)`` yields Markdown sections."""

SUITES = (
    "compile",
    "scaling",
    "kernel",
    "families",
    "recipes",
    "linear-dense",
    "linear-sparse",
    "predict",
    "memory",
    "first-call",
    "estimators",
    "general-qps",
    "runner",
    "regret",
    "sweep",
    "other-files",
)
