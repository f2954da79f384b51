"""A fitted model as one immutable value, and its predictions. It knows nothing of training or scikit-learn."""
