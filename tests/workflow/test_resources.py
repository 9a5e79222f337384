"""Two jobs that want the GPU note when they ran."""

import subprocess
import sys

import pytest
from snakemake.settings.types import ResourceSettings

from acnegrade.workflow.session import JobResources
from helpers import ROOT

SNAKEFILE = f"""
import sys
sys.path.insert(0, {str(ROOT / "src")!r})
from acnegrade.workflow.session import JobResources
needs = JobResources(workflow, has_gpu=True)

rule all:
    input: "a", "b"

rule work:
    output: "{{name,.}}"
    resources: **needs(10, minutes=1, gpu=True)
    shell: "echo start >> order; sleep 2; echo end >> order; touch {{output}}"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resources", "order"),
    [("mem_mb=1000", "start end start end"), ("gpu=2", "start start end end")],
)
def test_jobs_take_turns_at_the_gpu_unless_the_user_has_more(tmp_path, resources, order):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    command = [sys.executable, "-m", "snakemake", "--cores", "2", "--resources", resources]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "order").read_text().split() == order.split()


def test_a_cluster_is_not_held_to_one_gpu_job():
    class Cluster:
        local_exec, global_resources = False, {}
        resource_settings = ResourceSettings()
        register_resource = global_resources.__setitem__

    asked = JobResources(Cluster, has_gpu=True)(10, minutes=1, gpu=True)
    assert "gpu" not in Cluster.global_resources
    assert (asked["gpu"], asked["gpu_turn"](None)) == (1, 0)
