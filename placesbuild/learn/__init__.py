"""Features, the SVM, models, training and prediction."""
