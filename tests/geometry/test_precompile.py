import subprocess
import sys

import numba
import pytest

from cabinpose import precompile

SIGNATURE_SCRIPT = """
import gc, numba, cabinpose, cabinpose.precompile

def count_signatures():
    return sum(len(each.signatures) for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher))

cabinpose.Tracker(cabinpose.Intrinsics(224, 171, 210, 210, 112, 85))
print(count_signatures())
for compile_stage in cabinpose.precompile.COMPILERS_BY_STAGE.values():
    compile_stage()
print(count_signatures())
"""


def test_child_processes_compile_only_signatures_that_the_tracker_uses(default_model):
    before, after = subprocess.check_output([sys.executable, "-c", SIGNATURE_SCRIPT]).split()
    assert int(before) == int(after) > 0


@pytest.mark.parametrize(("cpu_count", "compile_count", "expected_count"), [(2, 2, 2), (2, 0, 0), (1, 1, 0)])
def test_child_processes_start_once_at_a_compilation(monkeypatch, cpu_count, compile_count, expected_count):
    children, start_process = [], subprocess.Popen

    def start_and_record(*arguments, **options):
        children.append(start_process(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(precompile.subprocess, "Popen", start_and_record)
    monkeypatch.setattr(precompile.os, "process_cpu_count", lambda: cpu_count)
    with precompile.compile_later_stages_in_parallel():
        for _ in range(compile_count):
            numba.njit(lambda: 1)()
    assert [child.wait() for child in children] == [0] * expected_count
