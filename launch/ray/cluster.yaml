# A Ray cluster on EC2, with an on-demand head and spot workers. Fill in the capitals, then:
#   ray up cluster.yaml
#   ray rsync-up cluster.yaml sweep.yaml sweep.yaml
#   ray exec cluster.yaml --tmux 'AWS_REGION=REGION lfd sweep sweep.yaml --address=auto'
cluster_name: lfd
max_workers: 8
provider: {type: aws, region: REGION}
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs only the sweep's driver
    node_config:
      InstanceType: m6a.large
      ImageId: UBUNTU_24_04_AMI
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 40}}]
      # Needs EC2, the bucket, and iam:PassRole on the workers' role. Ray's own default lacks that, and starts no worker.
      IamInstanceProfile: {Name: HEAD_PROFILE}
  spot:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: m6a.xlarge
      ImageId: UBUNTU_24_04_AMI
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: PROFILE_WITH_BUCKET_ACCESS}

setup_commands:
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install --yes git python3-venv libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0
  - test -d ~/checkout || git clone REPOSITORY_URL ~/checkout
  - cd ~/checkout && git checkout COMMIT_OR_TAG && python3 -m venv .venv
  - cd ~/checkout && .venv/bin/pip install --constraint requirements.txt ".[ray]" "ray[default]" boto3
  - sudo ln -sf ~/checkout/.venv/bin/lfd ~/checkout/.venv/bin/ray /usr/local/bin/
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - AWS_REGION=REGION ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - AWS_REGION=REGION ray start --address=$RAY_HEAD_IP:6379
