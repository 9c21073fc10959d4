#!/bin/bash
# The start-up script of a GCE Spot VM: --metadata-from-file=startup-script=gce-startup.sh
# The VM's service account needs write access to the bucket (--scopes=storage-rw).
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

# Fill in these two, and the run's settings. A fixed revision keeps every new VM on the same code.
repository=REPOSITORY_URL
revision=COMMIT_OR_TAG
mkdir -p /etc/lfd
cat >/etc/lfd/run.yaml <<'SETTINGS'
algo: td3
env: Hopper-v5
save_dir: gs://BUCKET/runs/hopper
preemption_notice: gce
SETTINGS

if [ ! -e /opt/lfd/.venv/installed ]; then
  apt-get -o DPkg::Lock::Timeout=600 update
  apt-get -o DPkg::Lock::Timeout=600 install --yes git
  rm -rf /opt/lfd
  git clone "$repository" /opt/lfd
  git -C /opt/lfd checkout "$revision"
fi
exec bash /opt/lfd/launch/systemd/install.sh
