"""Many related problems on one data set: pairs of classes, folds, values of C."""
