# Your site's settings. Change them here, on the command line (hydra.launcher.partition=gpu), or in a file of your
# own: DIR/hydra/launcher/site.yaml, starting with `defaults: [slurm]`, and --config-dir DIR hydra/launcher=site.
defaults: [submitit_slurm]

partition: null
account: null
aggregate_partition: null # set it if `partition` refuses jobs without a GPU
gpus_per_node: 1 # device=cpu asks for none
cpus_per_task: 2
mem_gb: 8
timeout_min: 240
setup: null # shell lines to run first, such as ["module load cuda"]

max_jobs: 100 # keep it below your site's MaxArraySize
array_parallelism: 32 # jobs that run at once
job_minutes: 15
max_num_timeout: 100
wait: true

name: dpfair
submitit_folder: null # the study's slurm/ folder
