"""scikit-learn's conventions, over the table encoding and the training loop."""
