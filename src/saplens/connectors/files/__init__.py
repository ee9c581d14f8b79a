"""Tables in files and in memory: Parquet, CSV, Excel, SAP GUI's lists, pandas and Arrow."""

from saplens.connectors.files.source import FileSource

__all__ = ["FileSource"]
