"""For the tests that need the real Paddle."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
from conftest import FIXTURES, ROOT

PADDLE_PYTHON = os.environ.get("PADDLE_PYTHON") or (importlib.util.find_spec("paddle") and sys.executable)

needs_paddle = pytest.mark.skipif(
    not PADDLE_PYTHON,
    reason="needs the paddlepaddle==3.0.0 wheel: install it, or set PADDLE_PYTHON to a Python that has it",
)

_WHERE_TO_COMPILE = "import paddle, sysconfig; print(paddle.__path__[0]); print(sysconfig.get_path('include'))"


def in_paddle(*args, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(FIXTURES / "gradients")])} | variables
    return subprocess.run([PADDLE_PYTHON, "-B", *args], env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="session")
def plug_in_folder(tmp_path_factory):
    """The folder of the plug-in device of `fixtures/device`, built from the headers in Paddle's wheel."""
    if not shutil.which("g++"):
        pytest.skip("needs g++, to build a plug-in device")
    places = subprocess.run([PADDLE_PYTHON, "-c", _WHERE_TO_COMPILE], capture_output=True, text=True, check=True)
    wheel, python_headers = places.stdout.splitlines()[-2:]
    folder = tmp_path_factory.mktemp("device")
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", "-DPADDLE_WITH_CUSTOM_DEVICE", "-DPADDLE_WITH_CUSTOM_KERNEL"]
    headers = [f"-I{wheel}/include", f"-I{wheel}/include/third_party", f"-I{python_headers}"]
    sources = [FIXTURES / "device" / "plugin.cc", f"{wheel}/base/libpaddle.so"]
    subprocess.run(["g++", *flags, *headers, *sources, "-o", folder / "libfake.so"], check=True)
    return folder
