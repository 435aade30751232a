# shellcheck shell=bash
# Slurm, for the tests of `streamlap fleet run`. Needs setup.sh.

# Its packages start daemons wherever systemd runs, so outside CI they are installed only where it
# does not. A machine that has some Slurm already is left as it is.
ensure_slurm() {
  if ((EUID == 0)) && unshare --net true 2>/dev/null; then
    has slurmctld && has slurmd && return
    if ! has sbatch && [[ -n ${CI+set} || ! -d /run/systemd/system ]] &&
      apt_install slurmctld slurmd slurm-client munge iproute2; then
      # MariaDB would otherwise replace a MySQL that is installed.
      apt_install --no-remove slurmdbd mariadb-server-core mariadb-client-core ||
        say "Slurm's accounting cannot be run here, so the tests that need it are skipped."
      return
    fi
  fi
  say "Slurm cannot be run here, so the tests that need it are skipped."
}
