"""A small invented SAP system with its dictionary, planted faults and structure to learn."""

from saplens.demo.faults import PLANTED, Fault
from saplens.demo.generator import generate, segments
from saplens.demo.sqlite import write_sqlite

__all__ = ["PLANTED", "Fault", "generate", "segments", "write_sqlite"]
