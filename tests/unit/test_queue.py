"""Queue entries that only some clusters print."""

import pytest

from slurmrun.slurm.queue import parse_queue


@pytest.mark.parametrize(
    ("per_node", "allocated", "devices"),
    [
        ("gres/gpu:h100:2,gres/shard:9", "", 2),
        ("N/A", "cpu=8,mem=2G,gres/gpu=8,gres/gpu:h100=8,gres/gpumem=80000", 4),
        ("N/A", "gres/gpu:a100=2,gres/gpu:h100=4", 3),
        ("gres:card:6", "", 6),
    ],
)
def test_entries_from_sites_with_accounting_or_device_types_are_parsed(per_node, allocated, devices):
    row = f"7|ann|main|RUNNING|2-03:04:05|10|None|2|2|*|{per_node}|N/A|N/A|N/A|{allocated}|name|"
    [job] = parse_queue("a wrapper's banner\n" + row.replace("|", "\x1f") + "\x1eend\n", "end", "card")
    assert (job.job_id, job.devices_per_node, job.elapsed_s) == ("7", devices, 183845)
