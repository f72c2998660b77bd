# A Ray cluster on machines of your own, for `--backend ray`. Fill in the addresses, then:
#
#   ray up runners/ray-cluster.yaml
#   ray exec runners/ray-cluster.yaml 'rca run /mnt/shared/Bank --out bank --backend ray'
#
# Every node needs the same version of rca-agents[ray], bubblewrap, and the dataset at one path.
# A model's key must be in the environment in which Ray starts there: rca never sends one.
# Ray runs the code of whoever can reach its ports, so keep it on a private network.
cluster_name: rca-agents

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu

min_workers: 2
max_workers: 2

setup_commands:
  - rca doctor

# A run takes one of Ray's CPUs, and up to --memory-limit (2 GiB) plus 1 GiB of memory.
# Give each worker no more CPUs than its memory allows.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --num-cpus=0 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --num-cpus=4
