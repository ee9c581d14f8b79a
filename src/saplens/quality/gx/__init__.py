"""Great Expectations suites: writing them, running them and showing their results."""
