#!/bin/bash
# The user data of an EC2 Spot instance: --user-data file://ec2-user-data.sh
# The instance profile needs to get, put, list and delete in the bucket.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

# Fill in these two, and the run's settings. A fixed revision keeps every new VM on the same code.
repository=REPOSITORY_URL
revision=COMMIT_OR_TAG
mkdir -p /etc/lfd
cat >/etc/lfd/run.yaml <<'SETTINGS'
algo: td3
env: Hopper-v5
save_dir: s3://BUCKET/runs/hopper
preemption_notice: aws
SETTINGS
echo AWS_REGION=BUCKET_REGION >/etc/lfd/environment

if [ ! -e /opt/lfd/.venv/installed ]; then
  apt-get -o DPkg::Lock::Timeout=600 update
  apt-get -o DPkg::Lock::Timeout=600 install --yes git
  rm -rf /opt/lfd
  git clone "$repository" /opt/lfd
  git -C /opt/lfd checkout "$revision"
fi
exec bash /opt/lfd/launch/systemd/install.sh
