"""Quality on labelled data, in five folds, beside baselines. docs/quality.md has the method and the figures."""
