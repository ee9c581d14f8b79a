"""scikit-learn models whose features come from the profile."""
