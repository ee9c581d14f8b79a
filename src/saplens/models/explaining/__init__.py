"""The tables and curves that explain a fitted model."""
