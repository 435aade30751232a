"""Slurm's reasons for refusing a job or keeping it pending, by what it takes to clear them.

The words are those of Slurm 22.05 and 24.11.
"""

import re
from enum import Enum, auto


class Clears(Enum):
    NEVER = auto()  # not without other options, or a change to the cluster's rules
    WITH_OWN_JOBS = auto()  # when some of this user's jobs end, if there are any
    IN_TIME = auto()
    SOON_OR_NEVER = auto()


# What `sbatch` prints before it sleeps and tries again, for two minutes in all.
RETRYING = re.compile(r"(sleeping and|temporarily disabled,) retrying")
TIMED_OUT = "Socket timed out"
_BUSY = re.compile(
    rf"{RETRYING.pattern}|{TIMED_OUT}|did not answer|Unable to contact|Zero Bytes|standby mode"
    r"|Rate limit exceeded|Connection reset|Communication \w+ failure|Message \w+ failure"
    r"|Unexpected (message received|missing socket)"
)
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit)|MaxMemPerLimit|(QOS|Assoc)Max\w+Per(Job|Node)|QOSMin"
    r"|BadConstraints|DependencyNeverSatisfied|(QOS|Account)NotAllowed"
    r"|.* permitted to use this partition|Reservation(Deleted| \S+ was deleted)"
)


def is_busy(complaint: str) -> bool:
    """Whether the controller is full, overloaded or away. It may yet act on the request."""
    return bool(_BUSY.search(complaint))


def of_refusal(complaint: str) -> Clears:
    """Every accounting refusal speaks of a "job submit limit". The line before names the limit."""
    if re.search(r"\b(QOS|Assoc)MaxSubmitJob", complaint):
        return Clears.WITH_OWN_JOBS
    if re.search(r"GrpSubmitJobsLimit|MaxSubmitJobsPerAccount", complaint):
        return Clears.IN_TIME
    return Clears.NEVER


def of_pending(reason: str) -> Clears:
    """An unknown reason is waited for, since giving up loses the job's place in the queue."""
    if _NEVER_STARTS.match(reason):
        return Clears.NEVER
    if reason == "PartitionConfig":  # also stands for any other, until the scheduler has looked
        return Clears.SOON_OR_NEVER
    if re.fullmatch(r"QOSMax\w+PerUser(Limit)?|AssocMaxJobsLimit", reason):
        return Clears.WITH_OWN_JOBS
    return Clears.IN_TIME
