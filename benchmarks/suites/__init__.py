"""One module a suite. Its ``run(bench)`` yields Markdown sections."""

SUITES = {
    "compile": r"30,000 × 20\), (linear|hinge loss and)|× 20\), rbf, dual|two blobs",
    "scaling": r"2,000 × 20\), rbf, C|20,000 × 20\), linear, C",
    "kernel": "spambase|phishing|magic04|cocoa|images",
    "kernel-kinds": r"^(own RBF|Laplacian|χ²|RBF \+).*× 20\)",
    "families": "abalone|nu_classification.*phishing|one_class.*magic04|poly.*phishing",
    "recipes": r"^(fairness|elastic net|monotone): .*\(2,000 rows\)$|: leu"
    r"|^(fairness: .*16,000|quantiles.*2,000|Crammer–Singer: .*3,000|Lapl.*2,000|rank).*against",
    "linear-dense": "(spambase|ijcnn1).*C = (0.01|1)$",
    "linear-sparse": "(a9a|cocoa|sector).*C = (0.1|1)$",
    "generation": "L1: (sector|a9a)|Singer: generated",
    "predict": "predict (magic04|phishing)|one row.*(iris|letter)",
    "memory": "cod-rna",
    "first-call": r"imports|5,000 × 20\)",
    "estimators": "^SVC: spambase",
    "drop-in": r"^[^o].*: (digits|iris|spambase|cocoa|abalone"
    r"|generated \((100|500|1,000) × [12]0\))",
    "selection": "grid: spambase|one-out: spambase|path: spambase|tiny.*rbf",
    "general-qps": "auto",
    "runner": "osqp",
    "regret": r"\((500 × 20|4,000 × 20|10,000 × 20|1,500 × 300|2,000 × 500)\).*, hinge",
    "scale": "streamed, 5,000,000|4,000,000",
    "sweep": r"^(svdd|quantile_regression), rbf: generated \(100 × 10\)$",
    "other-files": "heart|svmguide1",
}
"""Each suite, with a pattern for the cases that a brief run takes from it."""
