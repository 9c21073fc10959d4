#!/bin/bash
# Installs the checkout at /opt/lfd, and runs /etc/lfd/run.yaml now and at every boot. For Debian 12 or Ubuntu 24.04.
set -euo pipefail
cd /opt/lfd

# The marker comes last, so an install that was preempted starts over.
if [ ! -e .venv/installed ]; then
  apt-get -o DPkg::Lock::Timeout=600 update
  apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends python3-venv libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0
  python3 -m venv --clear .venv
  .venv/bin/pip install --constraint requirements.txt .
  sync
  touch .venv/installed
fi

install --mode=644 launch/systemd/lfd.service /etc/systemd/system/lfd.service
systemctl daemon-reload
systemctl enable lfd.service
systemctl start --no-block lfd.service
