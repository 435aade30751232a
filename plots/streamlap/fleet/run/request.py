"""What a node's job asks Slurm for."""

import re
from collections.abc import Mapping, Sequence

from streamlap.fleet.run.slurm import Node, Partition

# A command may choose its own rows, and all of the suite's fit into this.
_MEBIBYTES_PER_GPU = 4096
_GPUS_IF_UNDECLARED = 8


def requests_for(
    node: Node, partitions: Mapping[str, Partition], options: Sequence[str]
) -> list[tuple[str, ...]]:
    """The options of `sbatch` for each of the node's partitions, the most promising first.

    A job names one partition, since Slurm gives one reason for a job, whichever of its partitions
    that comes from. The user's `options` are kept, even past a limit.
    """
    gpus = node.gpus or _GPUS_IF_UNDECLARED

    def minutes(partition: Partition) -> int:
        return int(min(5 + 3 * gpus, partition.max_minutes))

    def mebibytes(partition: Partition) -> int:
        return int(min(_MEBIBYTES_PER_GPU * gpus, node.mebibytes, partition.max_mebibytes(node)))

    def is_given(pattern: str) -> bool:
        return any(re.match(pattern, option) for option in options)

    def request(partition: Partition) -> tuple[str, ...]:
        # 0 is all that jobs may use. The node's figure may include a reserve, or be left at 1.
        whole = mebibytes(partition) == node.mebibytes < partition.max_mebibytes(node)
        return (
            f"--partition={partition.name}",
            *([f"--gres=gpu:{node.gpus}"] if node.gpus else []),
            *([] if is_given("--time=") else [f"--time={minutes(partition)}"]),
            *(
                []
                if is_given("--mem(=|-per)")
                else [f"--mem={0 if whole else mebibytes(partition)}M"]
            ),
            *options,
        )

    own = [partitions.get(name) or Partition(name) for name in node.partitions]
    own.sort(key=lambda each: (each.is_up, mebibytes(each), minutes(each), each.tier), reverse=True)
    return list(map(request, own))
