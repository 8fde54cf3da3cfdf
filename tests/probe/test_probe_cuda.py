"""`probe` on a CUDA build of Paddle, with its cards hidden."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

CUDA_PYTHON = os.environ.get("CUDA_PADDLE_PYTHON")

pytestmark = pytest.mark.skipif(
    not CUDA_PYTHON, reason="set CUDA_PADDLE_PYTHON to a Python that has paddlepaddle-gpu==2.6.2; it needs no card"
)

# Paddle's skip decorators and its `_get_places` ask for a card in this way.
ASKS_FOR_A_CARD = """
import paddle, scipy
if paddle.base.core.is_compiled_with_cuda():
    paddle.CUDAPlace(0)
"""


def probe(folder, *args):
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    harness = folder / "op_test.py"
    harness.write_text(harness.read_text() + ASKS_FOR_A_CARD)
    command = [sys.executable, "-m", "no_grad_lint", "probe", ".", "--op", "kron", "--op", "dot", "--jacobian", *args]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [*command, "--python", CUDA_PYTHON], cwd=folder, env=environment, capture_output=True, text=True
    )


def test_the_cpus_kernels_are_verified(tmp_path):
    done = probe(tmp_path, "--format", "json")
    assert done.returncode == 0, done.stderr
    assert [entry["status"] for entry in json.loads(done.stdout)["account"]] == ["verified", "verified"]


def test_the_gpu_is_said_to_have_no_card(tmp_path):
    done = probe(tmp_path, "--device", "gpu")
    assert done.returncode == 2 and "is built for `gpu`, but there is no card" in done.stderr
