"""Tables in SQL databases and Spark, copied once or counted in place."""

from saplens.connectors.databases.addresses import Address
from saplens.connectors.databases.server import Server
from saplens.connectors.databases.source import DatabaseSource
from saplens.connectors.workspace import Workspace
from saplens.settings import Options

__all__ = ["DatabaseSource", "open_database"]


def open_database(url: str, options: Options, workspace: Workspace) -> DatabaseSource:
    return DatabaseSource(Server(Address.of(url), options), options, workspace)
