"""What `build` and `run` call their output. A corpus knows it too, so as not to read it as text."""

MANIFEST_FILE = "manifest.json"
DATASET_FORMAT = "tokenloom-dataset"

TOKENIZER_FOLDER = "tokenizer"
TOKENS_FOLDER = "tokens"
REPORT_PAGE = "report.html"
REPORT_JSON = "report.json"
