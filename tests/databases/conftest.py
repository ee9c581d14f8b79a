import pytest

pytest.register_assert_rewrite("tests.databases.places")
