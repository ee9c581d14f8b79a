"""The few scikit-learn estimators that scikit-learn lacks.

Saved models name these classes by their import paths.
"""
