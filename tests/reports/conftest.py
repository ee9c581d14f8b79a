import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    """Opens workbooks, calculates them and saves them again, in a folder of their own."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    settings = f"-env:UserInstallation={tmp_path_factory.mktemp('libreoffice').as_uri()}"

    def save_again(*paths, to="xlsx"):
        folder = tmp_path_factory.mktemp("saved")
        command = ["soffice", settings, "--headless", "--convert-to", to, "--outdir", folder]
        subprocess.run([*command, *paths], check=True, capture_output=True, timeout=300)
        return [next(folder.glob(f"{path.stem}*")) for path in paths]

    return save_again
