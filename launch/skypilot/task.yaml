# A managed spot job. Fill in the flags, then from the top of the checkout: sky jobs launch launch/skypilot/task.yaml
name: lfd-hopper

resources:
  cpus: 2+
  memory: 8+
  use_spot: true
  job_recovery:
    # lfd commits and exits 75 when warned, which would otherwise count as the job's own failure. 74: storage is down.
    recover_on_exit_codes: [74, 75]

workdir: .

setup: |
  set -e
  sudo apt-get update
  sudo apt-get -o DPkg::Lock::Timeout=600 install --yes libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0
  uv venv --python 3.11 --allow-existing ~/lfd-venv
  uv pip install --python ~/lfd-venv/bin/python --constraint requirements.txt .

# The bucket's own address, not a mount: a commit to a cached mount is not yet durable.
run: |
  exec ~/lfd-venv/bin/lfd train --algo=td3 --env=Hopper-v5 --save_dir=s3://BUCKET/runs/hopper
